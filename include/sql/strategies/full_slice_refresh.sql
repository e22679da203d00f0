{# The scope is slices, old and new. A slice is part of the key, so a row never moves from one to another. #}
{% extends 'strategies/_base.sql' %}
