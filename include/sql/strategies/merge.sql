{# The scope is the target's own keys. Each is updated, inserted or deleted in place. #}
{% extends 'strategies/_base.sql' %}
