// Appended to a report by test_report.py. It uses the page as a reader would, and leaves what it saw as JSON.

const seen = { errors: window.pageErrors, saved: [], markup: "" };
const look = () => (seen.markup += [...document.querySelectorAll("main svg *")]
  .flatMap((node) => [...node.attributes].map((attribute) => attribute.value)).join(" "));
const texts = (root, selector) => [...root.querySelectorAll(selector)].map((node) => node.textContent);

seen.sections = Object.fromEntries([...document.querySelectorAll("section")].map((section) => [
  section.querySelector("h2").textContent,
  {
    text: section.textContent,
    figures: Object.fromEntries([...section.querySelectorAll("svg")].map((drawing) => [
      drawing.getAttribute("aria-label"),
      { texts: texts(drawing, "text"), tips: texts(drawing, "title"), points: drawing.querySelectorAll("circle").length },
    ])),
  },
]));
look();

for (const select of document.querySelectorAll("select")) {
  for (let index = 0; index < Math.min(select.options.length, 5); ++index) {
    select.selectedIndex = index;
    select.dispatchEvent(new Event("change"));
    look();
  }
}

HTMLAnchorElement.prototype.click = () => {};
URL.createObjectURL = () => "";
window.Blob = class {
  constructor([text]) {
    seen.saved.push(text);
  }
};
for (const button of document.querySelectorAll("figure button")) button.click();

seen.broken = /NaN|Infinity|undefined/.test(seen.markup + document.querySelector("main")?.textContent);
seen.foreign = document.querySelectorAll("body img, body i").length;
delete seen.markup;
document.body.textContent = encodeURIComponent(JSON.stringify(seen));
