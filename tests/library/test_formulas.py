"""What a formula means. The expected values are those that a spreadsheet gives."""

import dataclasses
import datetime
import re
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from budwood import sandbox
from budwood.library.formulas import limits
from budwood.library.formulas.functions import FUNCTIONS
from budwood.library.programs import instrument, run_trials
from budwood.library.tasks import Task
from budwood.library.verify import verify
from budwood.util.errors import InputError

BANDS = "{0,1;10,2;50,3}"
TIERS = '{"Gold",0.1;"Silver",0.05;"gold",9}'
RESULTS = {
    "=ROUND(20*4.5*(1-IF(20>=100,0.05,0))*1.19,2)": "107.1",
    # Spellings
    "20 * 4.5": "90",
    "+200*15%": "30",
    "=(10+5)%*200": "30",
    "=round (20*4,5*1,19; 1)": "107.1",
    "=20*4,5": "90",
    "=ROUND(4,5)": "4",
    '=IF(1,5>1;"a;b,5";"c")': "a;b,5",
    "=IF(2≥1,“yes”,“no”)": "yes",
    "'=6×7\n−2": "40",
    "=_xlfn.DAYS(DATE(2026,3,1),DATE(2026,2,1))": "28",
    # Operators
    "=-2^2": "4",
    "=0-2^2": "-4",
    "=2^3^2": "64",
    "=2^-1": "0.5",
    "=10-(4-1)": "7",
    "=1+2&3*4": "312",
    '="a""b"&1.50&TRUE': 'a"b1.5TRUE',
    '="5"*"10%"': "0.5",
    "=0*-1": "0",
    "=(2>1)*5": "5",
    "=0.1+0.2=0.3": "True",
    '="Gold"="GOLD"': "True",
    '="1"=1': "False",
    '="a">999': "True",
    '="a"<"B"': "True",
    # Rounding
    "=ROUND(2.675,2)": "2.68",
    "=ROUND(1.005*1000/1000,2)": "1.01",
    "=ROUND(-2.5,0)": "-3",
    "=ROUND(1250,-2)": "1300",
    "=ROUNDUP(-1.11,1)": "-1.2",
    "=ROUNDUP(1.1*3,1)": "3.3",
    "=ROUNDDOWN(4.35*100,0)": "435",
    "=TRUNC(-2.7)": "-2",
    "=INT(-2.1)": "-3",
    "=MOD(-7,3)": "2",
    "=QUOTIENT(-7,2)": "-3",
    "=MROUND(7.5,5)": "10",
    "=CEILING(0.3,0.1)": "0.3",
    "=CEILING(-2.5,-2)": "-4",
    "=FLOOR(0.7,0.1)": "0.7",
    "=CEILING.MATH(-2.5,-2)": "-2",
    "=FLOOR.MATH(-2.5)": "-3",
    # Numbers and lists
    "=ABS(-2)*SIGN(-9)*SQRT(9)*POWER(2,3)": "-48",
    "=ROUND(LN(EXP(2))+LOG10(1000)+PI(),3)": "8.142",
    '=SUM({1,"a",TRUE},"2",TRUE)': "4",
    "=MIN(3,2)+MAX({5,7})*PRODUCT(2,5)": "72",
    '=AVERAGE({1,"x",2})+MEDIAN(1,9,2)+COUNT({1,"x"})': "4.5",
    "=SUMPRODUCT({1,2},{10,20})": "50",
    # Choices
    "=IF(0,1)": "False",
    "=IF(1,,2)+1": "1",
    "=IF(1>2,1/0,5)": "5",
    "=IFS(1>2,1,2>1,2,TRUE,3)": "2",
    "=AND(1,NOT(OR(FALSE(),0)),TRUE())": "True",
    '=SWITCH("B","a",1,"b",2,3)&SWITCH(9,1,"x","y")': "2y",
    '=CHOOSE(2.9,1/0,"two")': "two",
    '=IFERROR(1/0,"none")&IFNA(NA(),"!")': "none!",
    '=ISNUMBER(MATCH("x",{"a"},0))&ISNUMBER(2)&ISBLANK("")': "FALSETRUEFALSE",
    # Look-ups
    f'=VLOOKUP("GOLD",{TIERS},2,FALSE)': "0.1",
    f'=VLOOKUP("silver",{TIERS},1+1,)': "0.05",
    f"=VLOOKUP(10,{BANDS},2)&VLOOKUP(49.9,{BANDS},2,TRUE)&LOOKUP(99,{BANDS})": "223",
    "=VLOOKUP(0.1+0.2,{0.3,7},2,0)": "7",
    "=HLOOKUP(5,{0,10;1,2},2)&LOOKUP(10,{0,10},{1,2})": "12",
    '=XLOOKUP("x",{"a"},{1},"none")': "none",
    "=XLOOKUP(5,{0,10},{1,2},,1)&XLOOKUP(5,{0,10},{1,2},,-1)": "21",
    '=INDEX({5,6},MATCH("B",{"a","b"},0))&INDEX({1,2;3,4},2,1)&MATCH(7,{9,8,1},-1)': "632",
    # Dates
    "=DATE(2026,1,5)+30": "2026-02-04",
    "=DATE(2026,14,0)": "2027-01-31",
    "=DATE(2026,3,1)-DATE(2025,3,1)": "365",
    "=DATE(2026,1,5)*1": "46027",
    "=MAX(DATE(2026,1,5),DATE(2025,1,5))": "2026-01-05",
    '=IF(1,DATE(2026,1,5),"never")': "2026-01-05",
    '=EDATE("2024-01-31",1)': "2024-02-29",
    "=EOMONTH(DATE(2026,1,15),-2)": "2025-11-30",
    '=YEAR(46027)&MONTH(46027)&DAY(46027)&"-"&WEEKDAY(46027)&WEEKDAY(46027,2)': "202615-21",
    '=DATEDIF(DATE(2000,5,9),DATE(2026,5,8),"Y")': "25",
    '=WORKDAY(DATE(2026,1,2),2,{"2026-01-05"})': "2026-01-07",
    "=WORKDAY(DATE(2026,1,5),-1)": "2026-01-02",
    "=NETWORKDAYS(DATE(2026,1,12),DATE(2026,1,2))": "-7",
    # Money
    "=ROUND(PMT(6%/12,360,200000),2)": "-1199.1",
    "=PMT(0,10,1000)": "-100",
    "=ROUND(FV(10%,2,-100,-1000,1),2)": "1441",
    "=ROUND(PV(10%,2,0,121),2)": "-100",
    "=ROUND(NPER(10%,0,-100,121),6)": "2",
    "=ROUND(NPV(10%,110,121),2)": "200",
    # Text
    '=CONCAT(LEFT("abc"),RIGHT("abc",2),MID("abc",2,1),RIGHT("abc",0))': "abcb",
    '=CONCATENATE(UPPER("a"),LOWER("B"),LEN(TRIM(" a  b ")),VALUE("2")+1)': "Ab33",
}


def result(formula, answer=None):
    outcome = sandbox.run(Task("p", formula=formula, answer=answer).program)
    return outcome.stdout.removesuffix("\n") if outcome.finished else None


@pytest.mark.parametrize(("formula", "expected"), RESULTS.items())
def test_a_formula_gives_what_a_spreadsheet_does(formula, expected):
    assert result(formula) == expected


def test_today_is_read_when_the_program_runs():
    before = datetime.datetime.now(datetime.UTC).date()
    assert result("=TODAY()-1") in {str(before - datetime.timedelta(days)) for days in (0, 1)}


def test_the_manual_lists_the_functions_and_each_is_tested():
    manual = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text(encoding="utf-8")
    table = manual.partition("| For | Functions |")[2].split("\n\n")[0]
    assert set(re.findall(r"`([A-Z0-9.]+)`", table)) == FUNCTIONS
    assert set(re.findall(r"([A-Z][A-Z0-9.]+)\(", " ".join(RESULTS))) == FUNCTIONS - {"TODAY"}


@pytest.mark.parametrize(
    "formula",
    [
        *("=1/0", "=(-8)^0.5", "=9^9^9^9", '=""+1', "=IFS(1>2,1)", "=CHOOSE(0,1)", "=IFNA(1/0,1)"),
        *(f"=VLOOKUP(-1,{BANDS},2)", f'=VLOOKUP("x",{TIERS},2,0)', "=INDEX({1,2},-1)"),
        '="NaN"+1',
    ],
)
def test_an_error_value_fails_the_program(formula):
    assert result(formula) is None


@pytest.mark.parametrize(
    ("formula", "answer"),
    [
        ("=1/8", "12.5%"),
        ("=1/8*100", "12.5%"),
        ("=46026+1", "2026-01-05"),
        ("=DATE(2026,1,4)+1", "46027"),
    ],
)
def test_the_result_is_printed_as_the_answer_is_written(formula, answer):
    assert result(formula, answer) in (answer, answer.removesuffix("%"))


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("=SUMIF(1,2)", "function SUMIF.*give a program"),
        ("=WENN(1;2;3)", "function WENN.*English"),
        ("=ROUND(1,2,3)", "ROUND is not supported with 3 arguments"),
        ("=IF(1)", "IF is not supported with 1 argument\\."),
        ("=units*2", "'units', which is not a column"),
        ("=B2*2", "'B2', which is not a column"),
        ("=Rates!A1*2", "sheet 'Rates'"),
        ("=unit price*2", r"\[@unit price\]"),
        ("=1,250*2", "two ways"),
        ("=IF(1;2, 3)", "two ways"),
        ("=IF(1;1.250,5;0)", "two ways"),
        ("=(1+2", "ends too soon"),
        ("=1+2)", "do not match"),
        ("=#REF!+1", "error #REF!"),
        ("=84", "only states"),
        ("=1E999*1", "too large"),
        ('=MATCH("a*",{"ab"},0)', "wildcard"),
        (f"=VLOOKUP(1,{BANDS},3)", "no column"),
        ("={1,2}*2", "whole array"),
        ("=" + "(" * 101 + "1" + ")" * 101, "nested"),
        ("=" + "-" * 5000 + "1", "nested"),
        ("=1" + "+1" * 4000, "nested"),
        ("=1" + "+1" * 5000, "over 8,192 characters"),
        ("=" + "SIGN(" * 40 + "1" + ")" * 40, "program of over"),
        ("=" + "SWITCH(" * 40 + "1" + ",1,2,3,4)" * 40, "operations"),
    ],
    ids=lambda value: value[:25],
)
def test_a_formula_that_cannot_be_used(formula, reason):
    with pytest.raises(InputError, match=reason):
        Task("p", formula=formula)


@pytest.mark.parametrize("step", ["ROUND(@,1)", "IF(1,@,0)", "@+1", "IFERROR(@,0)*1"])
def test_deep_nesting_within_the_limit_runs(step):
    formula = "1"
    for _ in range(limits.MAX_DEPTH // 2 - 1):
        formula = step.replace("@", formula)
    assert result(formula) == ("50" if step == "@+1" else "1")


@pytest.mark.parametrize(
    "text", ["'); print('x", "a\nprint(1)", "{0}{}\\", "coding: utf-7 +AAo-1/0"]
)
def test_text_stays_text(text):
    assert result(f'="{text}"&"!"') == text + "!"
    program = Task("p", formula=f'="{text}"&"!"').program
    assert not re.search("coding[:=]", program.partition("\n")[0])


PIECES = [*"()+-*/^&%=<>,;{}[]\"'!:@$#. 1", "IF(", "SUM(", "INDEX(", "VLOOKUP(", "A1", "{1,2}", "x"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_a_program_or_one_error(formula):
    try:
        program = Task("p", formula=f"={formula}").program
    except InputError:
        return
    assert instrument(program)


def test_a_task_with_a_formula_is_verified_and_can_be_copied():
    task = Task("What do 20 cost at 4.5 each?", answer=90, formula="=20*4.5")
    assert task.program == "# =20*4.5\nresult = 20 * 4.5\nprint(f'{result:z.15g}')\n"
    assert verify(task.program, task).passed
    assert Task(**dataclasses.asdict(task)) == task
    assert Task("p", program="print(1)", formula="H2O").program == "print(1)"


@pytest.mark.parametrize(
    ("formula", "alike", "unlike"),
    [
        ("=IF(77>=100,1,2)", 78, 100),
        (f"=VLOOKUP(77,{BANDS},2)", 78, 20),
        ("=VLOOKUP(77,{77,1;78,2},2,0)", 77, 78),
        ("=MIN(77,100)", 78, 101),
        ("=ROUND(77/8,0)", 78, 76),
    ],
)
def test_the_library_sees_a_formulas_decisions(formula, alike, unlike):
    program = instrument(Task("p", formula=formula).program)
    at = len(program.literals) - 1 - program.literals[::-1].index(77)
    jobs = [(*program.literals[:at], n, *program.literals[at + 1 :]) for n in (77, alike, unlike)]
    first, second, third = run_trials(program, jobs)
    assert first.answer == result(formula)
    assert first.path == second.path != third.path
