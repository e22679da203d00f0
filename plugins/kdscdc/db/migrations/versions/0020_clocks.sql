create table cdc.clocks (
    target text primary key references cdc.targets (name) on update cascade on delete cascade,
    as_of timestamptz not null,
    looked_at timestamptz not null
);

-- A statement that ran in another zone than its target's would write other dates, in silence.
create function cdc.runs_in(zone text) returns boolean language plpgsql stable parallel safe as $$
begin
    if lower(current_setting('timezone')) <> lower(zone) then
        raise 'Its SELECT must run in the time zone %', zone using errcode = 'object_not_in_prerequisite_state';
    end if;
    return true;
end
$$;
