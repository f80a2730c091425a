// A stream race as a picture: a column for each stream, time going down, an arrow for each wait, and the missing one dashed.

const [WIDEST_LANE, LANE_GAP, BOX_HEIGHT, ROW_HEIGHT, HEADER_HEIGHT] = [290, 44, 32, 48, 30];

/** `room` is the width that there is for it. */
function streamDiagram({ lanes, steps, missing }, room) {
  const laneWidth = Math.min(WIDEST_LANE, room / lanes.length);
  const boxWidth = laneWidth - LANE_GAP;
  const longest = Math.floor(boxWidth / 7);
  const centre = (index) => [(steps[index].lane + 0.5) * laneWidth, HEADER_HEIGHT + index * ROW_HEIGHT + BOX_HEIGHT / 2];
  const [width, height] = [lanes.length * laneWidth, HEADER_HEIGHT + steps.length * ROW_HEIGHT];
  const text = (style, x, y, words) => svg("text", { class: style, x, y, "text-anchor": "middle" }, words);
  const fitted = (words) => (words.length > longest ? `${words.slice(0, longest / 2)}…${words.slice(1 - longest / 2)}` : words);

  /** From the side of one box to the side of the next, by way of the gap beside the second. */
  function arrow(from, to, style) {
    const [[x1, y1], [x2, y2]] = [from, to].map(centre);
    const direction = x1 < x2 ? 1 : -1;
    const start = x1 + (x1 === x2 ? 1 : direction) * (boxWidth / 2);
    const end = x2 - direction * (boxWidth / 2);
    const bend = end - direction * (style === "absent" ? 30 : 18);
    const head = `M${end - direction * 6} ${y2 - 4}L${end} ${y2}L${end - direction * 6} ${y2 + 4}`;
    return [
      svg("path", { class: style, d: `M${start} ${y1}H${bend}V${y2}H${end}` }),
      svg("path", { class: style === "absent" ? "cross" : style, d: head }),
      style === "absent" && text("note strong missing", bend, y2 - BOX_HEIGHT / 2 - 5, "no order"),
    ];
  }

  function box({ label, line }, index) {
    const [x, y] = centre(index);
    const style = missing.includes(index) ? "work wash outline" : "work band";
    return svg("g", {},
      svg("title", {}, label),
      svg("rect", { class: style, x: x - boxWidth / 2, y: y - BOX_HEIGHT / 2, width: boxWidth, height: BOX_HEIGHT, rx: 4 }),
      text("strong", x, y - 2, fitted(label.replaceAll("`", ""))),
      text("faint", x, y + 11, fitted(line)));
  }

  const column = (name, lane) => {
    const x = (lane + 0.5) * laneWidth;
    return [text("strong lane", x, 14, name), svg("path", { class: "own", d: `M${x} 20V${height}` })];
  };
  // Once a lane has waited for a step, all that follows in it has.
  const isNew = (from, to) => steps.findIndex(({ lane, after }) => lane === steps[to].lane && after.includes(from)) === to;
  const waits = steps.flatMap(({ after, lane }, to) =>
    after.filter((from) => steps[from].lane !== lane && isNew(from, to)).map((from) => arrow(from, to, "arrow")));
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "The streams around the race" },
    lanes.map(column), waits, arrow(...missing, "absent"), steps.map(box));
  const key = "Time goes down, in the order of issue. A solid arrow is a wait that the program has, and the dashed one is the wait that it lacks.";
  return html("div", { class: "streams" }, html("p", { class: "faint" }, key), picture);
}
