{{ config(materialized='incremental', unique_key='day') }}

select day, sum(amount) as revenue
from {{ ref('sales') }}
{% if is_incremental() %}
where day >= (select max(day) from {{ this }})
{% endif %}
group by day
