create schema raw;
create table raw.customers (id integer primary key, shop integer not null, email text);
create table raw.orders (id integer primary key, shop integer not null, customer_id integer, status text, day date);
create table raw.items (id integer primary key, order_id integer not null, product text, quantity integer);

insert into raw.customers values (1, 7, 'ada@example.com'), (2, 7, 'bo@example.com'), (3, 8, 'cy@example.com');
insert into raw.orders values
    (1, 7, 1, 'paid', '2030-01-01'), (2, 7, 1, 'open', '2030-01-02'), (3, 8, 3, 'paid', '2030-01-03');
insert into raw.items values (1, 1, 'Rye', 2), (2, 1, 'Bun', 5), (3, 2, 'Rye', 1), (4, 3, 'Tart', 3);
