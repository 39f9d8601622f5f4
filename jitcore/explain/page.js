"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

// What is chosen: source lines by their index, and kernels, library calls and what Python runs by their label.
let chosen = { lines: [], labels: [] };

// Strings among the children become text nodes, never markup.
function add(parent, tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return parent.appendChild(element);
}

function onChoice(element, lines, labels) {
  element.setAttribute("role", "button");
  element.tabIndex = 0;
  element.onclick = () => {
    chosen = { lines, labels };
    show(element);
  };
  element.onkeydown = (event) => event.key === "Enter" && element.click();
}

function buildSource() {
  const rows = [];
  for (const [index, { file, lines }] of report.source.entries()) {
    add(byId("source"), "div", "file", file === report.source[index - 1]?.file ? "" : file);
    for (const { number, text, labels } of lines) {
      const row = add(byId("source"), "div", "row");
      const gutter = add(row, "span", "labels");
      labels.forEach((label) => add(gutter, "span", label[0], `${label} `));
      add(row, "span", "number", number);
      row.append(text);
      onChoice(row, [rows.length], labels);
      rows.push(row);
    }
  }
  const widths = report.source.flatMap(({ lines }) => lines.map(({ labels }) => labels.join(" ").length + 2));
  byId("source").style.setProperty("--labels", `${Math.min(Math.max(0, ...widths), 13)}ch`);
  return rows;
}

function buildCard({ label, name, notes, lines }) {
  const card = add(byId("work"), "div", "card");
  add(card, "span", label[0], `${label} `);
  add(card, "b", "", name);
  const list = add(card, "ul", "");
  notes.forEach((note) => add(list, "li", "", note));
  onChoice(card, lines, [label]);
  return card;
}

const stageRows = () => report.stages[byId("stage").selectedIndex]?.rows ?? [];

function buildIR() {
  byId("ir").replaceChildren();
  for (const [text, lines, kernel] of stageRows()) {
    const row = add(byId("ir"), "div", "row", text);
    // Before the kernels are outlined, an op leads to all those that its line went into.
    const labels = kernel ? [kernel] : (sourceLines[lines[0]]?.labels ?? []);
    if (lines.length) onChoice(row, lines, labels);
  }
}

// Marks the chosen elements of one pane, and scrolls to the first unless the click was in that pane.
function mark(elements, isChosen, clicked) {
  elements.forEach((element, index) => element.classList.toggle("chosen", isChosen(index)));
  const first = elements.find((_, index) => isChosen(index));
  const pane = first?.closest(".scroll");
  if (pane && !pane.contains(clicked)) pane.scrollTop = first.offsetTop - pane.clientHeight / 3;
}

function show(clicked = null) {
  const rows = stageRows();
  const isLine = (index) => chosen.lines.includes(index);
  const isWork = (index) => chosen.labels.includes(report.work[index].label);
  mark(cards, isWork, clicked);
  mark(sourceRows, isLine, clicked);
  mark([...byId("ir").children], (index) => rows[index][1].some(isLine), clicked);

  const kernel = report.work.find((work, index) => work.code && (isWork(index) || !chosen.lines.length));
  byId("shown").textContent = kernel ? `of ${kernel.label} ${kernel.name}` : "";
  byId("machine").textContent = kernel ? report.texts[kernel.code[byId("language").value]] : "This is in no kernel.";
}

document.title = `${report.name}: jitcore explain`;
byId("name").textContent = report.name;
byId("summary").textContent = report.summary;
byId("schedule").textContent = report.schedule && `# schedule\n${report.schedule}`;
report.remarks.forEach((remark) => add(byId("remarks"), "li", "", remark));
report.stages.forEach(({ name }, index) => add(byId("stage"), "option", "", `${index}. ${name}`));
const sourceLines = report.source.flatMap(({ lines }) => lines);
const sourceRows = buildSource();
const cards = report.work.map(buildCard);

byId("language").onchange = () => show();
byId("stage").onchange = () => {
  buildIR();
  show();
};
byId("stage").selectedIndex = report.stages.length - 1;
byId("stage").onchange();
