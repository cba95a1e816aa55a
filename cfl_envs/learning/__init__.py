"""Models held as flat parameter rows, and the backends that train them."""
