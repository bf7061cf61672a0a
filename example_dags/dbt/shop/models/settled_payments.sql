{{ config(materialized='ephemeral') }}

select * from {{ ref('stg_payments') }} where status = 'settled'
