{{ config(materialized='table') }}

select p.payment_id, p.customer_id, c.country, p.amount, p.paid_at::date as day
from {{ ref('settled_payments') }} as p
left join {{ ref('countries') }} as c on c.code = p.country_code
