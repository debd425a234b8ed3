for (const list of document.querySelectorAll(".answers")) {
  const rows = [...list.querySelectorAll("details")].map((row) => [row, row.textContent.toLowerCase()]);
  list.addEventListener("input", () => {
    const tag = list.querySelector(":checked").value;
    const words = list.querySelector("[type=search]").value.toLowerCase().split(/\s+/);
    for (const [row, text] of rows) {
      row.hidden = !(row.dataset.tags.includes(tag) && words.every((word) => text.includes(word)));
    }
    list.querySelector("output").value = `${rows.filter(([row]) => !row.hidden).length} shown`;
  });
}
