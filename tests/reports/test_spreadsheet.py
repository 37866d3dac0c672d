import csv
import io
import random

from service.reports.spreadsheet import as_csv


def test_any_text_stays_one_cell_and_no_formula():
    choose = random.Random(0).choices
    rows = [["".join(choose('=+-@a ,"\t\r\n', k=4)) for _ in range(3)] for _ in range(2000)]
    read = list(csv.reader(io.StringIO(as_csv(rows), newline="")))
    assert [[cell.removeprefix("'") for cell in row] for row in read] == rows
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in read for cell in row)


def test_numbers_stay_numbers():
    assert as_csv([(-1.5, "-1.5", 0, None, True)]) == "-1.5,'-1.5,0,,True\r\n"
