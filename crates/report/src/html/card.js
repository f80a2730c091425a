// The words about the open entry, and the table of compared runs.

const LESSON = `Time goes down, and each column is a lane. A thin row only computes; a tall one touches memory, splits
  the warp, or makes lanes meet. Press \`n\` for the next of those, and read what it means below the timeline.`;
const SHUFFLE_LESSON = `A mask, drawn as a bracket, says who takes part: each lane that it names waits for the others. A width,
  drawn as upright dashes, cuts the warp into segments that count their lanes from 0. Arrows lead from a source to its readers.`;
const HEADINGS = ["witness", "help", "note", "no witness", "more"];

const tagOf = ({ severity, tag }) => html("span", { class: `tag ${severity ?? ""}` }, severity && tag !== "difference" ? `${severity}[${tag}]` : tag);

function paragraph([heading, text]) {
  const [advice, ...code] = text.split("\n");
  const body = heading === "help" ? [prose(advice), code.length > 0 && html("pre", {}, code.join("\n"))] : prose(text);
  return [html("dt", {}, heading), html("dd", {}, body)];
}

/** Where the browser keeps the clipboard from the page, the command is at least selected. */
function commandBox(command) {
  const text = html("code", {}, command.split(/( )/).map((word) => (word === " " ? word : html("span", {}, word))));
  const click = async ({ currentTarget: button }) => {
    getSelection().selectAllChildren(text);
    button.textContent = await navigator.clipboard?.writeText(command).then(() => "copied", () => null) ?? "selected";
  };
  return html("div", { class: "command" }, text, html("button", { click, title: "Run it in the folder in which this page was made" }, "copy"));
}

function comparisonTable([[names, ...rows], key]) {
  const row = ([title, ...cells]) => {
    const usual = cells[names.indexOf("volta") - 1];
    return html("tr", {}, html("th", {}, prose(title)), cells.map((cell) => html("td", { class: cell !== usual && "differs" }, cell)));
  };
  const head = html("thead", {}, html("tr", {}, names.map((name) => html("th", {}, name))));
  return [html("table", {}, head, html("tbody", {}, rows.map(row))), html("p", { class: "faint" }, key)];
}

/** `goToSite` is told of a click on a site. */
function showCard(data, entry, tracks, goToSite) {
  const site = ({ file, line, label }, index) =>
    html("button", { class: "site", click: () => goToSite(index) }, badge(index), html("span", {}, html("b", {}, `${baseName(file)}:${line} `), prose(label)));
  const isFinding = entry.severity && entry.tag !== "difference";
  // The command says how to replay it.
  const lines = (text) => text.split("\n").filter((line) => entry.commands.length === 0 || !line.startsWith("replay it with")).join("\n");
  const paragraphs = [...entry.paragraphs.map(([heading, text]) => [heading, lines(text)]), ...(isFinding ? [["more", `\`warpcheck explain ${entry.tag}\``]] : [])];
  paragraphs.sort(([one], [other]) => HEADINGS.indexOf(one) - HEADINGS.indexOf(other));
  const shuffles = tracks.some((track) => track.steps.some((step) => step.action?.route));
  const gist = tracks.find((track) => track.fails && track.gist);
  const lead = gist ? `in ${gist.title.startsWith("witness") ? "the witness" : "the run that fails"}, ${gist.gist}` : entry.example;
  replace("card",
    entry.title && html("h2", {}, tagOf(entry), prose(entry.title), " ", html("a", { href: `#${entry.id}`, title: "The link to this" }, "#")),
    lead && html("p", { id: "lead" }, prose(capital(lead)), "."),
    entry.sites.map(site),
    entry.commands.map(commandBox),
    entry.tag === "kernel" && [html("p", {}, prose(LESSON)), shuffles && html("p", {}, SHUFFLE_LESSON)],
    html("dl", {}, paragraphs.map(paragraph)),
    data.remarks.slice(data.verdict ? 1 : 0).map((remark) => (remark.trim().includes("\n") ? html("pre", {}, remark) : html("p", { class: "faint" }, prose(remark)))),
  ).scrollTop = 0;
}

function showComparison({ table, columns }) {
  const key = html("p", { id: "columns", class: "faint" }, columns.map(([name, meaning]) => html("span", {}, html("b", {}, name), ": ", prose(meaning), ". ")));
  replace("comparison", table && [html("div", {}, comparisonTable(table)), key]).hidden = !table;
}
