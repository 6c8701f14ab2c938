"""Has a C interface only: see the .pxd file."""
