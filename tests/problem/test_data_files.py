import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dawf
from dawf.problem.data.points import read_points

CLEAN = """\
time,variable,value,error
2024-01-02,débit,1234.5,0.5
2024-01-15,débit,-0.25,0.1
2024-01-15,level,,0.2
2024-02-03,level,12.125,0.5
"""
TRUTH = {
    "time": list(pd.to_datetime(["2024-01-02", "2024-01-15", "2024-01-15", "2024-02-03"])),
    "variable": ["débit", "débit", "level", "level"],
    "value": [1234.5, -0.25, np.nan, 12.125],
    "error": [0.5, 0.1, 0.2, 0.5],
}
HEADER, *LINES = CLEAN.splitlines(keepends=True)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(spelling):
    days = [each.strftime(spelling) for each in TRUTH["time"]]
    return HEADER + "".join(f'"{day}"{line[10:]}' for day, line in zip(days, LINES, strict=True))


SPELLINGS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "# " + CLEAN.replace(",,", ",NaN,").replace(",", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "headers": " Date , VARIABLE,Value , Error\n" + "".join(LINES),
    "separate accents": CLEAN.replace("é", "e\u0301", 1),
    "title": "Gauge 7, as of 2024\n\n" + CLEAN,
    "details": "Date:,2024-03-01\nVariable,all\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "unsorted": HEADER + "".join(LINES[::-1]),
    "code fence": f"```csv\n{CLEAN}```\n",
    "units": CLEAN.replace("value", "value（m）"),
    "minus sign": CLEAN.replace(",-", ",−"),
    "not available": CLEAN.replace(",,", ",n/a,"),
    **{
        each: dated(each)
        for each in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y")
    },
    "zones": dated("%Y-%m-%dT01:00+01:00"),
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, **settings):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return dawf.read_data(tmp_path / "data.csv", **settings)

    return from_text


def assert_true_table(data):
    np.testing.assert_equal(data.table.to_dict("list"), TRUTH)


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_is_read_however_it_was_saved(spelling, read):
    assert_true_table(read(SPELLINGS[spelling]))


@pytest.mark.parametrize("form", ["frame", "index", "dataset", "nc", "zarr", "xlsx"])
def test_every_kind_of_source_gives_the_same_table(form, tmp_path):
    frame, path = pd.DataFrame(TRUTH)[::-1], tmp_path / f"data.{form}"
    dataset = xr.Dataset({name: ("obs", column.to_numpy()) for name, column in frame.items()})
    if form == "xlsx":
        rows = [[None, *row] for row in [list(frame), *frame.astype(object).fillna("").values]]
        write_workbook(path, notes=[["From the gauge"]], data=[["Title"], [], *rows])
    elif form in ("nc", "zarr"):
        dataset.to_netcdf(path) if form == "nc" else dataset.to_zarr(path, consolidated=False)
    objects = {"frame": frame, "index": frame.set_index(["time", "variable"]), "dataset": dataset}
    assert_true_table(dawf.read_data(objects.get(form, path)))


@pytest.mark.parametrize(
    ("cells", "setting", "column", "meanings"),
    [
        ("01/02/2024;1", "dates", "time", {"day-first": "2024-02-01", "month-first": "2024-01-02"}),
        ("45323;1", "dates", "time", {"excel": "2024-02-01"}),
        ("20240201;1", "dates", "time", {"%Y%m%d": "2024-02-01"}),
        ("01.02.24;1", "dates", "time", {"%d.%m.%y": "2024-02-01"}),
        ("2024-01-01;1,234", "decimal", "value", {",": 1.234, ".": 1234}),
        ("2024-01-01;1.234\n2024-01-02;950", "decimal", "value", {".": 1.234, ",": 1234}),
        ("2024-01-01;1.234\n2024-01-02;0,5", "decimal", "value", {",": 1234}),
    ],
)
def test_an_ambiguous_cell_names_its_column_and_the_setting_that_decides(
    cells, setting, column, meanings, read
):
    text, heading = f"Date;Level\n{cells}\n", "Date" if column == "time" else "Level"
    with pytest.raises(dawf.InputError, match=f"Row 2, column '{heading}'.*`{setting}`"):
        read(text)
    for choice, meaning in meanings.items():
        expected = pd.Timestamp(meaning) if column == "time" else meaning
        assert read(text, **{setting: choice}).table[column][0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("12.125", "12.1x"), "Row 7, column 'value': '12.1x' is not"),
        (CLEAN.replace("12.125", "inf"), "Row 5, column 'value': 'inf' is infinite"),
        (CLEAN.replace("12.125", "1_2"), "Row 5, column 'value'"),
        (CLEAN.replace("02-03", "02-30"), "Row 5, column 'time': '2024-02-30' is not a date"),
        (CLEAN.replace("2024-02-03", "today"), "Row 5, column 'time'"),
        (CLEAN.replace("2024-02-03", ""), "Row 5, column 'time': it is empty"),
        (CLEAN.replace("1234.5", "1,234.5"), "Row 2, .*no heading"),
        (CLEAN.replace("level,,", "Level,,"), "nearly one name"),
        (CLEAN + "Total,,3,\n", "Row 6, .*`skip_rows`"),
        (CLEAN.encode("cp1252"), "`encoding`"),
        ("time,a,b\n1,2,3 mg\n2,3,4 mg\n", "Row 2, column 'b'"),
        ('time,a\n1,1.5\n2,"2,5"\n', "Row 3, column 'a'.*`decimal`"),
        ("date,time,a\n2024-01-01,12:00,1\n", "Set `time`"),
        ("time,a,a\n1,2,3\n", "Two columns"),
        ("1,2\n3,4\n", "no header"),
        ("time a b\n1 2 3\n2   4\n", "Row 3 has 2 cell"),
        ("", "empty"),
        (HEADER, "no rows"),
        ("," * 20_000 + "\n1,2\n", "past the limit"),
    ],
    ids=range(19),
)
def test_a_bad_file_is_refused_with_its_place(text, message, read):
    with pytest.raises(dawf.InputError, match=f"data.csv: .*{message}"):
        read(text)


def test_a_wide_table_keeps_its_columns_units_and_errors(read):
    data = read("Year,Prey (k),Note,Prey sd,Hunter [1],hunter_sd\n2,5,cold,.1,6,.2\n1,3,,.3,,\n")
    assert data.array.dims == ("time", "variable")
    np.testing.assert_equal(data.array.values, [[3, np.nan], [5, 6]])
    assert list(data.array["variable"].values) == ["prey", "hunter"]
    assert list(data.array["units"].values) == ["k", "1"]
    np.testing.assert_equal(data.table["error"].values, [0.3, np.nan, 0.1, 0.2])
    assert list(data.table) == ["time", "variable", "value", "error", "note"]


def test_columns_can_be_mapped_and_joined(read):
    text = "Tag;Uhr;Ost;Höhe;Nr\n31.01.2024;12:30;3;-999;7\n31.01.2024;06:00;4;1,5;8\n"
    data = read(text, time=["tag", "uhr"], x="Ost", value="Höhe", missing=[-999], units="m")
    assert list(data.table["time"].dt.strftime("%d %H:%M")) == ["31 06:00", "31 12:30"]
    assert list(data.rows["time"]) == [0, 6.5 / 24]
    np.testing.assert_equal(data.table[["x", "value"]].values, [[4, 1.5], [3, np.nan]])
    assert data.array.attrs == {"units": "m", "long_name": "höhe"}
    with pytest.raises(dawf.InputError, match="Did you mean 'Höhe'"):
        read(text, value="Hohe")


def test_a_gridded_dataset_keeps_its_shape(tmp_path):
    values = np.arange(24.0).reshape(3, 2, 4)
    field = xr.DataArray(values, {"y": [9, 5, 1], "time": [2, 1], "east": range(4)})
    field.assign_attrs(units="K").to_dataset(name="heat").to_netcdf(tmp_path / "a.nc")
    data = dawf.read_data(tmp_path / "a.nc", x="east")
    expected = field.rename(east="x").transpose("time", ...).sortby("time")
    xr.testing.assert_equal(data.array, expected)
    assert data.array.attrs["units"] == "K"
    assert data.table.query("time == 1 and x == 3 and y == 5")["value"].item() == values[1, 1, 3]


def test_a_workbooks_own_numbers_and_dates_are_never_reread(tmp_path):
    rows = [["time", "a"], [datetime.date(2024, 1, 2), 1.234], ["13.01.2024", "2,5"]]
    path = write_workbook(tmp_path / "a.xlsx", one=rows, two=[*rows, ["2024-03-01", "#DIV/0!"]])
    table = dawf.read_data(path, sheet="one").table
    assert (list(table["time"].dt.day), list(table["value"])) == ([2, 13], [1.234, 2.5])
    with pytest.raises(dawf.InputError, match="Choose one with `sheet`"):
        dawf.read_data(path)
    with pytest.raises(dawf.InputError, match="Row 4, column 'a': '#DIV/0!'"):
        dawf.read_data(path, sheet="two")


def test_a_workbook_that_unpacks_without_bound_is_refused(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", one=[["a"], [1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**25))
    with pytest.raises(dawf.InputError, match="would unpack"):
        dawf.read_data(path)
    book = openpyxl.Workbook()
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(dawf.InputError, match="past the limit"):
        dawf.read_data(path)


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "node;Y;X\n1;0,5;2\n2;0;1\n"), ("a.txt", "2 0.5\n1 0\n")]
)
def test_the_points_of_a_mesh_keep_their_order(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    np.testing.assert_equal(read_points(tmp_path / name), {"x": [2, 1], "y": [0.5, 0]})


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
)
def test_every_float_comes_back_to_the_bit(tmp_path_factory, values, dialect):
    (separator, mark), path = dialect, tmp_path_factory.getbasetemp() / "floats.csv"
    lines = [f"{row}{separator}{repr(each).replace('.', mark)}" for row, each in enumerate(values)]
    path.write_text("\n".join([f"time{separator}value", *lines]))
    assert list(dawf.read_data(path, decimal=mark, missing=[]).table["value"]) == values


@given(st.permutations(range(8)))
def test_the_order_of_rows_does_not_matter(order):
    table = pd.DataFrame(
        {"time": [1] * 4 + [2] * 4, "value": range(8), "well": ["w2", "w2", "w10", "x"] * 2}
    )
    assert list(dawf.read_data(table.iloc[list(order)]).table["value"]) == list(range(8))


@pytest.mark.long
def test_a_million_rows_load(tmp_path):
    values = np.random.default_rng(0).standard_normal(10**6)
    times = pd.date_range("2020-01-01", periods=len(values), freq="min")
    table = pd.DataFrame({"time": times, "value": values})[::-1]
    table.to_csv(
        tmp_path / "a.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False
    )
    found = dawf.read_data(tmp_path / "a.csv").table
    assert (found["time"] == times).all()
    assert (found["value"] == values).all()


def test_a_formula_that_was_never_worked_out_is_not_a_missing_value(tmp_path):
    pd.DataFrame({"time": [1, 2, 3], "value": [1.5, "=B2*2", 4]}).to_excel(
        tmp_path / "a.xlsx", index=False
    )
    with pytest.raises(dawf.InputError, match="formula in cell B3"):
        dawf.read_data(tmp_path / "a.xlsx")


def test_a_loggers_mark_of_a_gap_is_not_taken_for_a_measurement():
    table = pd.DataFrame({"time": [1, 2, 3], "value": [1.5, -999, 2.5]})
    with pytest.raises(dawf.InputError, match=r"set `missing` to \[-999\]"):
        dawf.read_data(table)
    assert np.isnan(dawf.read_data(table, missing=[-999]).values).sum() == 1
    assert dawf.read_data(table, missing=[]).values.min() == -999
    assert dawf.read_data(table.assign(value=[-990, -999, -1010])).values.size == 3
