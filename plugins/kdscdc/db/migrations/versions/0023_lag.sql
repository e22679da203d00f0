alter table cdc.curations add column lag_seconds double precision;
