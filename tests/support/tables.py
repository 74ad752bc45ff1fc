"""Tables, saved as files."""

import openpyxl


def saved(tmp_path, content, name="t.csv"):
    (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
            for cell in sheet[sheet.max_row]:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(path)
    return path
