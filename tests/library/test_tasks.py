import ast
import contextlib
import csv
import dataclasses
import datetime
import io
import json
import time

import openpyxl
import pytest
from hypothesis import given, strategies as st

from budwood.library.tasks import BadRow, Task, json_rows, limits, read_tasks, table, workbook
from budwood.util.errors import InputError

FIRST, SECOND = 'Zoë has 9 "pears", and buys 9.\nHow many?', "Halve 5; what is left?"
CLEAN = [Task(FIRST, "1", "18"), Task(SECOND, "2", "2.5")]
OBJECTS = [{"problem": FIRST, "answer": 18.0}, {" Question": SECOND, "ANSWER": "2.5"}]
LINES = "\n".join(map(json.dumps, OBJECTS))
QUOTED = '"' + FIRST.replace('"', '""') + '"'
TABLE = f'problem@answer\n{QUOTED}@18\n"{SECOND}"@2.5\n'
CSV = TABLE.replace("@", ",")


@pytest.fixture
def read(tmp_path):
    def read(content):
        if isinstance(content, dict):
            content = json.dumps(content)
        path = tmp_path / "tasks.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tasks(path)

    return read


@pytest.fixture
def read_sheets(tmp_path):
    def read(*sheets):
        book = openpyxl.Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "tasks.csv")
        return read_tasks(tmp_path / "tasks.csv")

    return read


def passes(task, program):
    try:
        for test in task.tests:
            exec(f"{task.setup}\n{program}\n{test}", {})
    except AssertionError:
        return False
    return True


def test_values_are_tidied():
    task = Task("p", id=7, answer=18.0, tests=["assert f(1)", " "], program=" ", group=2024)
    assert dataclasses.astuple(task)[:7] == ("p", "7", "18", ("assert f(1)",), None, "", "2024")
    assert Task("p", answer=0).answer == "0"
    assert Task("p", answer=[1, 2]).answer == "[1, 2]"


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ("assert f('é'); assert f(\n 2)\nassert True", ["assert f('é')", "assert f(\n 2)"]),
        ("  assert f(1)\r\n  assert f(2)", ["assert f(1)", "assert f(2)"]),
        (
            "import re\nassert re.match(f(1), '')\nassert f(2)",
            ["import re\nassert re.match(f(1), '')", "import re\nassert f(2)"],
        ),
        (["x = f(1)", "assert x", "assert x > 1"], ["x = f(1)\nassert x\nassert x > 1"]),
        (["for x in (1, 2):", "  assert f(x)"], ["for x in (1, 2):\n  assert f(x)"]),
        ("def test_f():\n  assert f(1)", ["def test_f():\n  assert f(1)\ntest_f()"]),
        ("assert (x := f(1))\nassert x", None),
        ("assert stack.push(1)\nassert stack.pop() == 1", None),
        ("assert add('a') == 1\nassert add('a') == 2", None),
    ],
)
def test_tests_are_split_where_that_is_safe(tests, expected):
    task = Task("p", tests=tests)
    assert list(task.tests) == (expected or [tests])
    assert dataclasses.replace(task) == task


@pytest.mark.parametrize(
    "tests",
    [
        *("assert True", "assert 1 == 1", "f(1) == 2", "# later", "assert (f(1) == 2, 'why')"),
        "def check(f):\n  assert f(1)",
        "if __name__ == '__main__':\n  assert f(1)",
    ],
)
def test_tests_that_check_nothing(tests):
    with pytest.raises(InputError, match="check nothing"):
        Task("p", tests=tests)


@pytest.mark.parametrize(
    "fields",
    [
        {"problem": " \n"},
        {"problem": "\ud800"},
        {"problem": ["p"]},
        {"problem": "p" * (limits.MAX_PROBLEM_CHARS + 1)},
        {"answer": 10**5000},
        {"tests": "assert f("},
        {"tests": "assert " + "-" * 100_000 + "x"},
        {"tests": [1]},
        {"setup": "import"},
    ],
)
def test_unusable_tasks(fields):
    with pytest.raises(InputError, match=r"\A[^\n]+\Z"):
        Task(**{"problem": "p"} | fields)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff# mine\n\n" + LINES.replace("\n", ",\r\n\r\n"),
        json.dumps(OBJECTS),
        f"```json\n{json.dumps(OBJECTS)}\n```\n",
        json.dumps([row | {"x": [{"y": {}}, {}]} for row in OBJECTS], indent=0),
        "\n".join(json.dumps([row]) for row in OBJECTS),
        json.dumps(OBJECTS, indent=2),
        json.dumps({"version": 1, "tasks": OBJECTS}, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in OBJECTS),
        *(TABLE.replace("@", delimiter) for delimiter in (",", ";", "\t", "|", " , ")),
        "|problem|answer|\n|---|:---:|\n" + f"|{QUOTED}|18|\n|{SECOND}|2.5|",
        "sep=~\n" + TABLE.replace("@", "~"),
        "Problem\n[draft] saved on Monday, by me\n,\n" + CSV + "\n,\nproblem,answer\n",
        CSV.replace("problem,answer", " PROBLEM ,Answer,,"),
        CSV.replace("\n", "\r\n").encode("utf-16"),
        CSV.encode("cp1252"),
        TABLE.replace("@", ";").replace("2.5", "2,5"),
    ],
)
def test_every_form_reads_alike(read, content):
    assert read(content) == CLEAN


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_rows_in_a_list_keep_their_lines(read, indent):
    rows = [{"problem": "a"}, {"answer": 1}]
    text = json.dumps({"about": {"tasks": 2}, "tasks": rows, "tags": ["x"]}, indent=indent)
    first, bad = read(text)
    assert first == Task("a", "1")
    assert bad.line == (1 if indent is None else 9)


@pytest.mark.parametrize(("indent", "line"), [(None, 1), (0, 5), (2, 5)])
def test_a_broken_object_in_an_array_of_any_layout(read, indent, line):
    rows = [{"problem": "a"}, {"problem": "@", "x": {"y": 1}}, {"problem": "b"}]
    first, bad, *_, last = found = read(json.dumps(rows, indent=indent).replace('"@"', "oops"))
    assert (first.problem, bad.line, last.problem) == ("a", line, "b")
    # Without indentation, nothing tells the inner brace from the outer.
    assert len(found) == 3 or indent == 0


def test_a_file_of_broken_rows_is_one_error(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BROKEN_JSON_ROWS", 2)
    assert len(read(LINES + "\n{oops}" * 2)) == 4
    with pytest.raises(InputError, match=r"over 2 broken rows\. Line 5: The row is not valid"):
        read(LINES + "\n{oops}" * 3)


def test_a_lost_quote_spoils_one_row(read):
    bad, *rest, last = read(f'problem,answer\n"p,1\na,2\n{QUOTED},3\n,4')
    assert (bad.line, last.line) == (2, 6)
    assert rest == [Task("a", "2", "2"), Task(FIRST, "3", "3")]


def test_quotes_that_each_run_to_the_end_are_not_each_followed_there(read):
    began = time.process_time()
    assert len(read("problem,answer\n" + 'a",b,"c\n' * 20_000)) == 20_000
    assert time.process_time() - began < 5


def test_a_task_that_holds_a_list_of_objects_is_one_task(read):
    assert read({"notes": [{"problem": "inner"}], "problem": "p"}) == [Task("p", "1")]


def test_nan_is_a_missing_value(read):
    assert read('{"problem": "p", "answer": NaN, "final_answer": 2, "tests": NaN}') == [
        Task("p", "1", "2")
    ]


def test_a_workbook_as_excel_saves_it(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet()):
        sheet.append(["problem", "answer"])
        sheet.append(["a_x000D_\nb", 0.5])
        sheet["B2"].number_format = "0%"
    sheet.sheet_state = "hidden"
    book.save(tmp_path / "tasks.xlsx")
    assert read_tasks(tmp_path / "tasks.xlsx") == [Task("a\nb", "1", "50%")]


def test_a_cell_of_more_than_the_csv_modules_limit(read):
    program = "x = 1\n" * 30_000
    assert read(f'problem,program\np,"{program}"')[0].program == program


def test_padding_inside_a_quoted_cell_stays(read):
    assert read('problem,answer\n"Say ""a"" , or ""b"" \nnow" ,1')[0].problem == (
        'Say "a" , or "b" \nnow'
    )


def test_one_object_and_one_column(read):
    assert read(json.dumps(OBJECTS[0], indent=2)) == CLEAN[:1]
    assert read("problem\nAdd 1, 2; and 3.") == [Task("Add 1, 2; and 3.", "1")]


def test_json_numbers_keep_their_digits(read):
    [task] = read('{"problem": "p", "id": 0, "answer": 0.12345678901234567890123}')
    assert (task.id, task.answer) == ("0", "0.12345678901234567890123")


@pytest.mark.parametrize(
    ("form", "bad", "reason"),
    [
        *(
            (form, bad, reason)
            for form in (
                '{"problem": "a"}\n\n@\n{"problem": "b"}',
                '[{"problem": "a"},\n\n@,\n{"problem": "b"}]',
            )
            for bad, reason in [
                ('{"problem": "p" "answer": 1}', "not valid JSON"),
                ('{"problem": "cut', "not valid JSON"),
                ('{"problem": "p"', "not valid JSON"),
                ('{"answer": 1}', "empty"),
                ("7", "not an object"),
                ('{"problem": "\\ud800"}', "surrogate"),
                ('{"problem": "p", "answer": 1, "answer": 2}', "two different"),
                ('{"problem": "p", "x": ' + "[" * 40 + "]" * 40 + "}", "nested"),
                ('{"problem": "p", "x": ' + "[" * 9999 + "]" * 9999 + "}", "nested"),
            ]
        ),
        ("problem,answer\na,\n@\nb,", "p,1,000", "more cells"),
        ("problem,answer\na,\n@\nb,", ",5", "empty"),
        ('problem,answer\na,\n@\n"b",', '"p,5', "never closed"),
        ("problem,answer\na,\n@\nb,", '"Go" she said,5', "text follows"),
        ("problem;answer\na;\n@\nb;", "p;1,250", "decimal mark"),
        ("problem;answer\na;\n@\nb;", "p;1.250", "decimal mark"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_leaves_the_others(read, form, bad, reason):
    first, row, last = read(form.replace("@", bad))
    assert (first, last) == (Task("a", "1"), Task("b", "3"))
    assert (row.line, row.id) == (3, "2")
    assert reason in row.reason


@pytest.mark.parametrize(
    ("written", "answers"),
    [
        (["1,5", "1,250", "1.250", "-1.234,5"], ["1.5", "1.250", "1250", "-1234.5"]),
        (["1.5", "1,250", "1.250"], ["1.5", "1,250", "1.250"]),
        (["1 250", "(4.25)", "4.25-", "(4)"], ["1250", "-4.25", "-4.25", "(4)"]),
        (["1, 2", "1,2,3"], ["1, 2", "1,2,3"]),
    ],
)
def test_a_column_shows_its_decimal_mark(read, written, answers):
    tasks = read("problem;answer\n" + "\n".join(f"p;{text}" for text in written))
    assert [task.answer for task in tasks] == answers


@pytest.mark.parametrize(
    "content",
    ["", " \n", "[]", "problem,answer\n", "a,b\n1,2", '{"a": 1}', b"\x89PNG", b"PK\x03\x04junk"],
)
def test_a_file_without_tasks(read, content):
    with pytest.raises(InputError, match=r"\A.*tasks.txt [^\n]+\Z"):
        read(content)


def test_a_path_without_a_file(tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(InputError):
            read_tasks(path)


def test_a_workbook(read_sheets):
    rows = [
        ["Homework"],
        [],
        [None, "Problem", "Answer"],
        [None, FIRST, 18.0],
        [],
        [None, SECOND, 2.5],
    ]
    assert read_sheets([["Notes"]], rows) == CLEAN
    with pytest.raises(InputError, match="sheets"):
        read_sheets(rows, rows)


@pytest.mark.parametrize("cell", [datetime.date(2024, 1, 2), "=1+1", "#DIV/0!", 2**64])
def test_a_cell_that_a_spreadsheet_spoilt(read_sheets, cell):
    bad, good = read_sheets([["problem", "answer", "note"], ["a", cell], ["b", 1, cell]])
    assert (bad.line, bad.reason[:7]) == (2, "Cell B2")
    assert good == Task("b", "2", "1")


def test_a_workbook_that_unpacks_to_too_much(read_sheets, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks"):
        read_sheets([["problem"], ["p"]])


def as_table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture(params=["lines", "array", "wrapped", "pretty", "csv", "padded", "tsv", "xlsx"])
def read_rows(request, read, read_sheets):
    """Reads a header and rows, from each form of file in turn."""

    def read_rows(header, *rows):
        objects = [dict(zip(header, row, strict=True)) for row in rows]
        if request.param == "xlsx":
            return read_sheets([header, [], *rows])
        forms = {
            "lines": "\n\n".join(map(json.dumps, objects)),
            "array": json.dumps(objects),
            "wrapped": json.dumps({"tasks": objects}),
            "pretty": json.dumps(objects, indent=2, ensure_ascii=False),
            "csv": as_table([header, *rows]).rstrip(),
            "padded": as_table([["A title"], header, *rows], lineterminator="\n,\n\n"),
            "tsv": as_table([header, *rows], delimiter="\t", quoting=csv.QUOTE_ALL),
        }
        return read(forms[request.param])

    return read_rows


def test_one_row_too_many_is_refused_before_any_is_built(read_rows, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 4)
    monkeypatch.setattr(workbook, "_AT_ONCE", 7)
    rows = [["problem", "answer"], *[[FIRST, 1], ['{a}, "b"\n\n}, {', 2]] * 2]
    assert [task.answer for task in read_rows(*rows)] == ["1", "2", "1", "2"]
    for module in (json_rows, table):
        monkeypatch.delattr(module, "row_of")
    with pytest.raises(InputError, match="over 4 rows"):
        read_rows(*rows, ["p", 3])


def test_rows_with_inner_objects_are_counted_once_each(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    row = '{"problem": "p", "x": [{}, {}, {}]}\n'
    assert len(read(row * 2)) == 2
    monkeypatch.delattr(json_rows, "row_of")
    with pytest.raises(InputError, match="over 2 rows"):
        read(row * 3)


def test_too_many_broken_rows_are_refused_before_any_is_built(read, monkeypatch):
    monkeypatch.delattr(json_rows, "row_of")
    with pytest.raises(InputError, match=r"broken rows. Line 1003: .*: line 1003\)"):
        read(LINES + "\n{oops}" * 1001)


def test_too_many_columns_and_too_long_a_line(read, read_sheets, monkeypatch):
    others = ["x"] * (limits.MAX_COLUMNS - 2)
    widest = [["problem", *others, "answer"], ["p", *others, 1]]
    assert read(as_table([[*row, "", ""] for row in widest])) == read_sheets(widest)
    assert read_sheets(widest) == [Task("p", "1", "1")]
    wider = [["x", *row] for row in widest]
    with pytest.raises(InputError, match="over 256 columns"):
        read(as_table(wider))
    with pytest.raises(InputError, match="over 256 columns"):
        read_sheets(wider)
    monkeypatch.setattr(limits, "MAX_LINE_CHARS", 20)
    assert len(read("problem\n" + ("p" * 20 + "\n") * 3)) == 3
    with pytest.raises(InputError, match="line 3: over 20 characters"):
        read("problem\np\n" + "p" * 21)


@pytest.mark.parametrize("value", ["true", "-Infinity", "12.5e3", '"\\ud83d\\ude00"', '[{"a": 1}]'])
def test_a_long_object_is_read_wherever_it_is_cut(read, value):
    rows = [f'{{"problem": "{"p" * size}", "x": {value}, "id": 7}}' for size in range(975, 1015)]
    assert [task.id for task in read("\n".join(rows))] == ["7"] * len(rows)


QUERY = """-- Zoë's, by town
SELECT "Town" , count(*) || ';'

FROM orders WHERE who = 'Zoë';"""


def test_a_question_and_its_query_are_a_task(read_rows):
    found = read_rows(["Question", "SQL"], ["Where?", QUERY], ["One?", " SELECT 1 "])
    assert found == [Task("Where?", "1", sql=QUERY), Task("One?", "2", sql="SELECT 1")]


def test_a_query_may_give_a_date(read_sheets):
    rows = [["question", "sql", "answer"], ["When?", "SELECT 1", datetime.date(2026, 1, 2)]]
    assert read_sheets(rows)[0].answer == "2026-01-02"


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [["Zoë", 1.5], ["東京 😀", None]],
        [[True, False]],
        [{"it's": '"\n\0'}],
        [10**20, 1e-9],
        True,
    ],
)
def test_an_answer_of_rows_can_be_read_back(read, rows):
    row = {"question": "q", "sql": "SELECT 1", "answer": rows}
    for text in (json.dumps(row), json.dumps(row, ensure_ascii=False)):
        assert ast.literal_eval(read(text)[0].answer) == rows
    for delimiter in ",;":
        cells = [row, ["q", "SELECT 1", json.dumps(rows)]]
        assert json.loads(read(as_table(cells, delimiter=delimiter))[0].answer) == rows


def test_nan_in_a_row_is_null(read):
    assert read('{"question": "q", "answer": [[NaN, 2]]}')[0].answer == "[[None, 2]]"


def test_gsm8k(read):
    row = {"question": "q", "answer": "2 * 600 = <<2*600=1200>>1,200\n#### 1,200"}
    assert read(row) == [Task("q", "1", "1200")]


def test_svamp(read):
    row = {"ID": "c-1", "Body": "b", "Question": "q?", "Equation": "( ( 9.0 - 1.5 ) * 10.0 )"}
    program = "a = 9\nb = 1.5\nc = 10\nprint((a - b) * c)\n"
    assert read(row | {"Answer": 75.0}) == [Task("b q?", "c-1", "75", program=program)]
    assert read(row | {"Equation": "exit(1)"})[0].program is None


def test_humaneval(read):
    prompt = 'def up(x):\n    return x + 1\n\n\ndef down(x):\n    """Undo up."""\n'
    row = {"task_id": "H/0", "prompt": prompt, "entry_point": "down"}
    row["canonical_solution"] = "    return x - 1\n"
    row["test"] = "def check(candidate):\n    assert candidate(up(3)) == 3\n"
    [task] = read(row)
    assert (task.id, task.problem) == ("H/0", prompt)
    assert passes(task, task.program)
    assert passes(task, "def down(x): return x - 1")
    assert not passes(task, "up = down = lambda x: x")


def test_mbpp(read):
    tests = ["assert f(1) == math.e", "assert f(0) == 1"]
    row = {"task_id": 2, "prompt": "p", "code": "f = math.exp", "test_list": tests}
    expected = Task("p", "2", None, tests, "f = math.exp", "import math")
    assert read(row | {"test_imports": ["import math"]}) == [expected]
    assert read(f'text,test_list\np,"{tests}"')[0].tests == expected.tests
    full = {"text": "p", "code": "class A:\r\n\tn = 1", "test_setup_code": "a = A()\r\n"}
    [task] = read(full | {"test_list": ["assert a.n == 1"], "challenge_test_list": []})
    assert passes(task, task.program)


@pytest.mark.parametrize(
    "row",
    [
        {"ID": 4, "Problem": "p", "Solution": "Count them.", "Answer": 70},
        {"problem_idx": 4, "problem": "p", "answer": "70", "problem_type": ["Algebra"]},
        {"id": "4", "question": "p", "solution": r"So $\boxed{70}$."},
    ],
)
def test_aime(read, row):
    solution = row.get("solution") or row.get("Solution")
    assert read(row) == [Task("p", "4", "70", solution=solution)]


def test_a_name_and_a_solution(read):
    expected = [Task("p", "1", "2", name="quote", solution="Add them.")]
    assert read("problem,Name,Solution,answer\np,quote,Add them.,2") == expected


@pytest.mark.parametrize("column", ["name", "solution", "formula"])
def test_a_column_that_only_shares_a_fields_name_is_ignored(read, read_sheets, column):
    expected = [Task("p", "1", "2")]
    assert read(f"problem,{column},{column},answer\np,Ada,Byron,2") == expected
    for value in (7, "2024-01-02", ["a"], {"first": "Ada"}, True, "a\0", "long " * 50_000):
        assert read({"problem": "p", column: value, "answer": 2}) == expected
    for cell in (7, datetime.date(2024, 1, 2), datetime.time(9), "#N/A", 2**64):
        assert read_sheets([["problem", column, "answer"], ["p", cell, 2]]) == expected


def test_a_sheet_of_questions_and_names_is_not_a_second_sheet_of_tasks(read_sheets):
    asked = [["question", "name"], ["Why?", "Ada"]]
    assert read_sheets(asked, [["problem", "answer"], ["p", 2]]) == [Task("p", "1", "2")]


STARTS = ["", "problem,answer\n", "problem;tests\n", '{"problem": "p"}\n', '[{"problem": "p"},']
PARTS = [*'"{}[],;:\n \\#', '"problem"', '""', "1,5", '{"a":[', '"\n', "\n{", "#### ", '{"']


@given(start=st.sampled_from(STARTS), parts=st.lists(st.sampled_from(PARTS)))
def test_any_text_gives_rows_or_one_error(tmp_path, start, parts):
    text = start + "".join(parts)
    (tmp_path / "tasks").write_text(text)
    with contextlib.suppress(InputError):
        for row in read_tasks(tmp_path / "tasks"):
            assert not isinstance(row, BadRow) or 1 <= row.line <= text.count("\n") + 1


@pytest.mark.parametrize("start", STARTS)
def test_repetitive_text_costs_no_more_than_its_length(read, start):
    def cost(text):
        began = time.process_time()
        with contextlib.suppress(InputError):
            read(text)
        return time.process_time() - began

    for part in PARTS:
        count = 5000 if "\n" in part or part == "[" else 30_000
        small, large = (cost(start + part * times + "x") for times in (count // 10, count))
        # A square would make it a hundred times as much.
        assert large < 30 * small + 1, part
