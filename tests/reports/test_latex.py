from intone.reports.latex import format_latex_tables


def test_format_latex_tables_escapes_special_characters():
    text = format_latex_tables({"100%": [["a_b", "c"], ["\\input{x} & $", "1"]]}, "#1")
    assert r"\caption{100\%. \#1}" in text
    assert r"\textbackslash{}input\{x\} \& \$ & 1 \\" in text
