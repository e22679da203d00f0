alter table cdc.changed_keys add column are_new boolean not null default false;

-- Most targets look a store up for each row that they compute, and a hash index is the quickest for that.
create index tenants_store_idx on cdc.tenants using hash (store);
