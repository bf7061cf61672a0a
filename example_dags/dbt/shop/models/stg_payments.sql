with payments as (select * from {{ source('billing', 'payments') }})

select id as payment_id, customer_id, country_code, cents / 100.0 as amount, status, paid_at
from payments
