alter table cdc.targets add column source text, add column edited_at timestamptz;

alter table cdc.steps
    drop constraint steps_target_fkey,
    add foreign key (target) references cdc.targets on update cascade on delete cascade;
