"use strict";

function drawEquity(chart, { equity, drawdown, band, deposit }) {
  const line = (time, y, yaxis, style) => ({
    x: time.map(stamp),
    y,
    yaxis,
    mode: "lines",
    hoverinfo: "skip",
    ...style,
  });
  const shaded = ([low, , high], yaxis) => [
    line(band.time, low, yaxis, { line: { width: 0 } }),
    line(band.time, high, yaxis, { line: { width: 0 }, fill: "tonexty", fillcolor: BAND }),
  ];
  const hover = (format) => ({
    hoverinfo: undefined,
    hovertemplate: `%{x|%Y-%m-%d %H:%M}<br>${format}<extra></extra>`,
  });
  const traces = [
    ...(band ? [...shaded(band.equity, "y"), ...shaded(band.drawdown, "y2")] : []),
    ...(band ? [line(band.time, band.equity[1], "y", { line: { color: GREY, width: 1.5, dash: "dot" } })] : []),
    line(equity.time, equity.value, "y", {
      line: { color: UP, width: 1.8 },
      text: equity.value.map(amount),
      ...hover("Equity %{text}"),
    }),
    line(drawdown.time, drawdown.value, "y2", { line: { color: DOWN, width: 1.2 }, ...hover("Drawdown %{y:.2f}%") }),
  ];
  const level = { type: "line", xref: "paper", x0: 0, x1: 1, y0: deposit, y1: deposit, layer: "below" };
  return plot(chart, traces, {
    hovermode: "x",
    xaxis: axis({ type: "date", anchor: "y2", showgrid: false, fixedrange: false, nticks: narrow() ? 5 : 10 }),
    yaxis: axis({ domain: [0.32, 1], tickformat: MONEY_TICKS }),
    yaxis2: axis({ domain: [0, 0.23], tickformat: ".3~f", ticksuffix: "%", nticks: 4, rangemode: "tozero" }),
    shapes: [{ ...level, line: { color: "#cfd4dc", width: 1 } }],
    annotations: [caption("Drawdown", 0.23)],
  });
}

function caption(text, y) {
  return { text, xref: "paper", yref: "paper", x: 0, y, xanchor: "left", yanchor: "bottom", showarrow: false };
}

function drawCalibration(chart, bins) {
  const most = Math.max(...bins.map((bin) => bin.bars));
  const dots = {
    x: bins.map((bin) => bin.said),
    y: bins.map((bin) => bin.rose),
    customdata: bins.map((bin) => bin.bars),
    mode: "markers",
    cliponaxis: false,
    marker: { color: UP, opacity: 0.85, size: bins.map((bin) => 4 + 9 * Math.sqrt(bin.bars / most)) },
    hovertemplate: "Said %{x:.1%}, and %{y:.1%} of %{customdata:,} bars rose<extra></extra>",
  };
  const diagonal = {
    x: [0, 1],
    y: [0, 1],
    mode: "lines",
    hoverinfo: "skip",
    line: { color: GREY, width: 1, dash: "dot" },
  };
  const reach = 1.1 * Math.max(0.02, ...[...dots.x, ...dots.y].map((chance) => Math.abs(chance - 0.5)));
  const share = (text) =>
    axis({
      range: [0.5 - reach, 0.5 + reach],
      tickformat: ".0%",
      nticks: 6,
      title: { text, standoff: 8, font: { size: 12 } },
    });
  return plot(chart, [diagonal, dots], {
    xaxis: share("Chance of a rise, as predicted"),
    yaxis: share("Bars that rose"),
  });
}

function drawModel(model) {
  const tree = one("#tree");
  one("#about").textContent = model?.about ?? "This symbol's model cannot be shown.";
  one("#drawn").hidden = !model?.pictures;
  if (!model?.pictures) return tree.replaceChildren(element("pre", {}, model?.text ?? ""));

  const largest = Math.max(...model.importances.map(([, share]) => share)) || 1;
  const bars = model.importances.flatMap(([name, share]) => [
    element("dt", {}, name),
    element("dd", { className: "bar", style: `width: ${(100 * share) / largest}%` }),
    element("dd", { className: "share" }, percent(share)),
  ]);
  one("#importances").replaceChildren(...bars);

  const buttons = model.pictures.map(([label, svg]) => {
    const onclick = (event) => {
      const picture = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
      picture.style.minWidth = `${0.8 * picture.getAttribute("width")}px`; // past that it scrolls, and stays legible
      tree.replaceChildren(picture);
      one("#wider").hidden = tree.scrollWidth <= tree.clientWidth;
      buttons.forEach((button) => (button.ariaPressed = button === event.target));
    };
    return element("button", { onclick }, label);
  });
  one("#depths").replaceChildren(...buttons);
  buttons[0].click();
}
