"""Beyond one machine: neighbour hosts, and Spark. One host imports none of it."""
