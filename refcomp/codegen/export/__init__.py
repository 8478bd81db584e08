"""Export: a plan written out as code that needs no refcomp, and no runtime at all.

Read `image` first: it is what every format shares. Then `python`, or `native` and `header`.
Only a graph with dynamic axes needs `lengths`.
"""
