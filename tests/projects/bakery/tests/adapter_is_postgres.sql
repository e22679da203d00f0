select 1 as problem where '{{ target.type }}' <> 'postgres'
