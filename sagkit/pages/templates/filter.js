for (const list of document.querySelectorAll(".answers")) {
  const rows = [...list.querySelectorAll("details")].map((row) => [row, row.textContent.toLowerCase()]);
  list.addEventListener("input", () => {
    const tags = [...list.querySelectorAll(":checked")].map((choice) => choice.value).filter(Boolean);
    const words = list.querySelector("[type=search]").value.toLowerCase().split(/\s+/);
    for (const [row, text] of rows) {
      const own = row.dataset.tags.split(" ");
      row.hidden = !(tags.every((tag) => own.includes(tag)) && words.every((word) => text.includes(word)));
    }
    list.querySelector("output").value = `${rows.filter(([row]) => !row.hidden).length} shown`;
  });
}
