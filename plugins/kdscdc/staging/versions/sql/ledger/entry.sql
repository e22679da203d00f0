array[{{ table.columns | names_as_text('e') }}], {{ bookkeeping | names('e') }}
