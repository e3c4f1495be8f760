// A table that is wider than its place shows each row as a block, with the column's heading beside each value.

function label(table) {
  const headings = [...table.tHead.rows[0].cells].map((each) => each.textContent);
  for (const row of table.querySelectorAll("tbody tr, tfoot tr")) {
    let column = 0;
    for (const cell of row.cells) {
      if (cell.colSpan === 1) cell.dataset.label = headings[column];
      column += cell.colSpan;
    }
  }
}

function fit() {
  for (const place of document.querySelectorAll(".table")) {
    place.classList.remove("stacked");
    if (place.scrollWidth <= place.clientWidth) continue;
    label(place.firstElementChild);
    place.classList.add("stacked");
  }
}

fit();
addEventListener("resize", fit);
addEventListener("filled", fit);
