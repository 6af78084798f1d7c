// Runs whenever a plot's width changes, and fits its labels to that width.
const plot = cb_obj, LINE = 15, NARROW = 520;
if (plot.properties.inner_width.is_unset || plot.properties.outer_width.is_unset) return;
if (plot.outer_width < 200) return;  // it is hidden, or on its way to a size
const x = plot.below[0], y = plot.left[0];
const original = (plot.original ??= {
  height: plot.frame_height,
  toolbar: plot.toolbar_location,
  titles: [x.axis_label, y.axis_label],
  names: [x, y].map((axis) => (axis.tags.includes("names") ? [...axis.major_label_overrides] : [])),
});
const pen = document.createElement("canvas").getContext("2d");
pen.font = "12px {{ font }}";
const widest = (texts) => Math.max(0, ...texts.map((text) => pen.measureText(text.trim()).width));

// Break after a comma if that suffices, else between words, else anywhere.
function wrapped(text, room) {
  const pieces = (part, [cut, ...finer]) =>
    !cut || widest([part]) <= room ? [part] : part.split(cut).flatMap((each) => pieces(each, finer));
  const lines = [""];
  for (const piece of pieces(text, [/(?<=, )|(?= \()/, /(?<= )/, /(?<=[=(])/, /(?<=_)/, /(?:)/u])) {
    if (widest([lines.at(-1) + piece]) > room) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.map((line) => line.trim()).filter(Boolean).join("\n");
}
const fitted = (names, room) => new Map(names.map(([tick, name]) => [tick, wrapped(name, room)]));

const [columns, rows] = original.names;
let height = original.height;
if (rows.length) {
  y.major_label_overrides = fitted(rows, 0.43 * plot.outer_width);
  const lines = [...y.major_label_overrides.values()].map((name) => name.split("\n").length);
  height = Math.max(height, rows.length * ((LINE + 2) * Math.max(...lines) + 5));
}
if (columns.length) {
  const room = plot.inner_width / columns.length - 6;
  const fits = widest(columns.flatMap(([, name]) => name.split(" "))) <= room;
  x.major_label_orientation = fits ? "horizontal" : "vertical";
  x.major_label_overrides = fitted(columns, fits ? room : 150);
  for (const cells of plot.renderers.filter((each) => each.tags.includes("cells"))) {
    cells.visible = widest(cells.data_source.get_array("text")) <= room + 2;
  }
}
[[x, plot.inner_width], [y, height]].forEach(([axis, room], side) => {
  if (original.titles[side]) axis.axis_label = wrapped(original.titles[side], Math.max(room, 120));
});
plot.css_variables = {"--frame-width": `${plot.inner_width}px`};  // for the legend
plot.frame_height = height;
plot.toolbar_location = plot.outer_width < NARROW ? null : original.toolbar;
