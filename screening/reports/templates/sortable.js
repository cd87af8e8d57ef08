const body = document.querySelector("tbody");
const rows = [...body.rows];
const [search, count, more] = ["search", "count", "more"].map(id => document.getElementById(id));
const collator = new Intl.Collator(undefined, { numeric: true });
const words = new Map(rows.map(row => [row, row.textContent.toLowerCase()]));
let order = rows;

function show() {
  const wanted = search.value.toLowerCase().split(/\s+/);
  const found = order.filter(row => wanted.every(word => words.get(row).includes(word)));
  const fragment = new DocumentFragment();
  body.replaceChildren();
  found.forEach(row => fragment.append(row));
  body.append(fragment);
  count.textContent = `${found.length} of ${rows.length} rows match.`;
  more.hidden = body.classList.contains("whole") || found.length <= Number(more.dataset.shown);
}

for (const heading of document.querySelectorAll("thead th")) {
  heading.querySelector("button")?.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    document.querySelectorAll("[aria-sort]").forEach(other => other.removeAttribute("aria-sort"));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = rows.map(row => {
      const cell = row.cells[heading.cellIndex];
      const text = cell.dataset.key ?? cell.textContent.trim();
      return { row, text, number: text === "" ? -Infinity : Number(text) };
    });
    const numeric = keyed.every(each => !Number.isNaN(each.number));
    keyed.sort((a, b) => sign * (numeric ? a.number - b.number || 0 : collator.compare(a.text, b.text)));
    order = keyed.map(each => each.row);
    show();
  });
}
search.addEventListener("input", show);
more.addEventListener("click", () => {
  body.classList.add("whole");
  more.hidden = true;
});
more.hidden = rows.length <= Number(more.dataset.shown);
