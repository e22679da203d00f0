select
    l.id as line_id,
    i.tenant_id,
    i.number as invoice_number,
    l.amount
from invoice_lines as l
inner join invoices as i on l.invoice_id = i.id
