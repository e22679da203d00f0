-- The PostgreSQL image runs this once, on an empty volume. Each database has an owner who is no superuser.
\getenv metadata_password METADATA_PASSWORD
\getenv warehouse_password WAREHOUSE_PASSWORD

create role airflow login password :'metadata_password';
create database airflow owner airflow;

create role kdscdc login password :'warehouse_password';
create database warehouse owner kdscdc;

revoke all on database airflow, warehouse from public;
