"""The usual ways to ask for none of a table's rows, or for all of them."""

from sqlglot import exp

from pipeledger.openlineage.sql.parsing import Node


def has_no_rows(tree: Node) -> bool:
    tree = tree.unnest()
    limit, where = tree.args.get("limit"), tree.args.get("where")
    if limit and limit.text("expression") == "0":
        return True
    if not (isinstance(tree, exp.Select) and where) or any(one.find(exp.AggFunc) for one in tree.expressions):
        return False
    test = where.this.unnest()
    return any(map(_is_false, test.flatten() if isinstance(test, exp.And) else [test]))


def takes_every_row(change: Node) -> bool:
    """BigQuery demands a WHERE, so there it is WHERE TRUE. A CTE may have a filter of its own."""
    if change.args.get("with_"):
        return False
    test = where.this.unnest() if (where := change.args.get("where")) else exp.true()
    return test == exp.true() or (isinstance(test, exp.EQ) and test.this.is_int and test.this == test.expression)


def _is_false(test: Node) -> bool:
    if isinstance(test, exp.EQ | exp.NEQ) and test.this.is_int and test.expression.is_int:
        return (int(test.this.to_py()) == int(test.expression.to_py())) == isinstance(test, exp.NEQ)
    if isinstance(test, exp.LT | exp.EQ) and isinstance(test.this, exp.Column) and test.this.name.upper() == "ROWNUM":
        return bool(test.expression.is_int and test.expression.to_py() < 1 + isinstance(test, exp.LT))
    return isinstance(test, exp.Boolean) and not test.this
