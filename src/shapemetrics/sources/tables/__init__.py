"""Tables as people save them: text, xlsx and Parquet, wide and long.

`sheets` cuts a file into rows of cells, and `cells` reads one. `table` finds the table on its sheet. `long` reads one
with a row per value; `wide` reads any other, once `layout` and `columns` have told its labels from its responses.
`square` reads a ready-made matrix, and `records` a table of metadata or events. `reader` declares the formats.
"""
