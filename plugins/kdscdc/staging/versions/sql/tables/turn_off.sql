drop table staging.{{ table.versions_table | name }};

update staging.{{ table.ledger_table | name }}
set _state = 'bare', _cells = null{% for column in content %}, {{ column | name }} = null{% endfor %}

where _state = 'live'
