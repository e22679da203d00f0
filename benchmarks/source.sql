-- A kitchen's source database with about :rows rows. A customer has two orders, an order three items and five bumps.
create function pg_temp.guid(kind text, number bigint) returns uuid return md5(kind || number)::uuid;

insert into customers
select pg_temp.guid('customer', n), s.guid, 'Guest ' || n, '+1555' || lpad(n::text, 7, '0'), timestamptz '2026-01-01'
from generate_series(0, :rows / 19) as n
join stores as s on s.number = n % :stores;

insert into orders
select
    pg_temp.guid('order', n), s.guid, pg_temp.guid('customer', n / 2), n::text,
    (array['dine_in', 'takeout', 'delivery'])[n % 3 + 1], 'completed', n % 9000 / 100.0,
    case when n % 10 = 0 then 'Ring the bell twice' end, at, at::timestamp + '15 min', at + '12 min'
from generate_series(0, :rows / 19 * 2) as n
cross join lateral (select timestamptz '2026-01-01' + n * interval '1 min') as placed (at)
join stores as s on s.number = n / 2 % :stores;

insert into items
select
    pg_temp.guid('item', n), pg_temp.guid('order', n / 3), pg_temp.guid('bump', (n * 5 + 2) / 3), 'Dish ' || n % 200,
    'grill', n % 3 + 1, n % 2000 / 100.0, jsonb_build_array(jsonb_build_object('name', 'No onions')), false,
    timestamptz '2026-01-01' + n / 3 * interval '1 min'
from generate_series(0, :rows / 19 * 6) as n;

insert into item_bumps
select
    pg_temp.guid('bump', n), pg_temp.guid('item', least(n * 3 / 5, :rows / 19 * 6)), 'grill',
    (array['started', 'ready'])[n % 2 + 1],
    timestamptz '2026-01-01' + n * interval '12 s'
from generate_series(0, :rows - :rows / 19 * 9 - 4) as n;
