"""Tables as people save them: CSV, TSV and xlsx, wide and long.

`sheets` cuts a file into rows of cells, and `cells` reads one. `table` finds the table on its sheet. `long` reads one
with a row per value; `wide` reads any other, once `layout` and `columns` have told its labels from its responses.
`reader` declares the formats.
"""
