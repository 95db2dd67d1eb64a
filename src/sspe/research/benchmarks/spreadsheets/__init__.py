"""SpreadsheetBench: model-written code edits a workbook, and LibreOffice recalculates it."""
