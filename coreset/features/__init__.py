"""Infer the type of each column, and encode rows as coordinates and histogram bins.

Every run needs `columns`, `table_sample`, `type_inference`, `date_parts`, `numeric`, `categorical` and
`space`. The other modules serve text, images, vectors and very wide tables, and are imported only for such data.
"""
