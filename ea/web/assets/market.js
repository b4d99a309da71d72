// Everything that needs the journal too: decisions, candles, the band, equity and recent trades.

// The report's candles, with the bar that is forming and the levels of open positions.
class LiveCandles extends CandleChart {
  get usual() {
    return narrow() ? 40 : 110;
  }

  // Follows the newest bar, unless the reader has moved away from it.
  update({ symbol, bars, marks }, { digits, forming, bid }, holdings) {
    const same = this.market?.symbol === symbol && this.layout === narrow(),
      away = same && this.to < this.market.bars && this.candles[this.from].time,
      width = same && this.market.bars > this.usual ? this.to - this.from : this.usual;
    const [time, open, high, low] = forming,
      newest = time > (bars.at(-1)?.[0] ?? 0) ? [[time, open, Math.max(high, bid), Math.min(low, bid), bid]] : [];
    const candles = [...bars, ...newest].map(([time, open, high, low, close], row) => {
      return { row, time, open, high, low, close, bars: 1 };
    });
    if (!candles.length) return;
    this.layout = narrow();
    const rowOf = (moment) => candles.findLastIndex((candle) => candle.time <= moment);
    this.held = holdings.map((p) => ({ ...p, row: rowOf(p.time), side: sideName(p.side) }));
    this.markets = [{ symbol, digits, bars: candles.length, unpacked: candles, open: this.held }];
    this.trades = marks.map((t) => ({
      ...t,
      market: 0,
      first: rowOf(t.opened),
      span: rowOf(t.closed) - rowOf(t.opened),
    }));
    this.choose(0);
    return this.show(away ? rowOf(away) : candles.length - width, width);
  }

  highlight(shown) {
    return this.held
      .filter((p) => p.row < this.to)
      .flatMap((p) => {
        const reach = { x0: holding(shown, p.row), x1: shown.length };
        return [...levelLine(reach, p.sl, DOWN), ...levelLine(reach, p.tp, UP)];
      });
  }
}

function drawDecisions(markets, stale, decisions, chosen, choose) {
  const rows = Object.entries(markets).map(([symbol, { timeframe }]) => {
    return { symbol, timeframe, stale: stale[symbol], ...decisions?.[symbol] };
  });
  const cells = ({ symbol, timeframe, stale, time, side, chance, outcome }) => [
    span("symbol", element("b", {}, symbol), " ", span("faint", timeframe)),
    time
      ? toned(chance > 0.5 ? `up ${percent(chance)}` : `down ${percent(1 - chance)}`, { buy: 1, sell: -1 }[side])
      : span(""),
    span(
      "outcome",
      ...worded(outcome ?? (decisions ? "no decision yet" : "")),
      stale && !outcome?.includes("stale") ? span("faint", ` (${stale})`) : "",
    ),
    element("time", {}, time ? when(time).slice(5) : ""),
  ];
  const choice = (row) => ({
    value: row.symbol,
    ariaPressed: row.symbol === chosen,
    onclick: () => choose(row.symbol),
  });
  fill("#markets", [rows, chosen], () =>
    rows.map((row) => element(...(rows.length > 1 ? ["button", choice(row)] : ["div", {}]), ...cells(row))),
  );
  const last = decisions?.[chosen];
  one("#why").style.visibility = last ? "" : "hidden";
  fill("#why > div", last ?? null, () => {
    const inputs = Object.entries(last?.inputs ?? {}).map(
      ([name, x]) => `${name} ${x === null ? "missing" : +x.toPrecision(4)}`,
    );
    return pairs([
      ["Inputs", inputs.join(", ")],
      ["Path", steps(last?.path ?? "")],
    ]);
  });
}

function standing(symbol, { promise, verdict }, band) {
  if (!promise) {
    return verdict
      ? `The start-up backtest of ${symbol} made too few trades to give a band.`
      : "The start-up backtest has not been run yet.";
  }
  if (!band?.length) return `The band begins with the first ${symbol} trade to close.`;
  const { result, low, high } = band.at(-1),
    place = result < low ? "below" : result > high ? "above" : "inside",
    trades = band.length > 1 ? `The last ${count(band.length)} ${symbol} trades` : `The first ${symbol} trade`;
  return [
    `${trades} made ${signed(result)}, `,
    element("b", { className: { below: "down", above: "up" }[place] ?? "" }, `${place} the band`),
    ` of ${signed(low)} to ${signed(high)} that the backtest's ${count(promise.trades)} trades give.`,
  ];
}

function drawPromise(symbol, market, band) {
  const { promise, verdict, decay, drift } = market;
  fill("#standing", [symbol, promise, verdict, band?.length, band?.at(-1)], () => standing(symbol, market, band));
  one("#band").hidden = !band?.length;
  const said = (monitor) =>
    monitor && (monitor.alarm ? element("b", { className: "down" }, monitor.text) : monitor.text);
  fill("#monitors", [verdict, decay, drift], () =>
    pairs([
      ["Verdict", verdict],
      ["Decay", said(decay)],
      ["Inputs", said(drift)],
    ]),
  );
}

function drawBand(chart, band) {
  const line = (key, style) => ({
    y: [0, ...band.map((point) => point[key])],
    mode: "lines",
    hoverinfo: "skip",
    ...style,
  });
  const traces = [
    line("low", { line: { width: 0 } }),
    line("high", { line: { width: 0 }, fill: "tonexty", fillcolor: BAND }),
    line("expected", { line: { color: GREY, width: 1.5, dash: "dot" } }),
    line("result", {
      line: { color: UP, width: 1.8 },
      text: [signed(0), ...band.map((point) => `${when(point.time)}<br>${signed(point.result)}`)],
      hoverinfo: undefined,
      hovertemplate: "%{text} after %{x} trades<extra></extra>",
    }),
  ];
  const xaxis = axis({ showgrid: false, ...(band.length < 8 && { dtick: 1 }) });
  return plot(chart, traces, { hovermode: "x", xaxis, yaxis: axis({ tickformat: MONEY_TICKS }) });
}

function drawAccountEquity(chart, points) {
  const time = points.map(([moment]) => moment),
    value = points.map(([, equity]) => equity);
  let peak = 0;
  const below = value.map((equity) => ((peak = Math.max(peak, equity)) ? 100 * (equity / peak - 1) : 0));
  return drawEquity(chart, { equity: { time, value }, drawdown: { time, value: below }, deposit: value[0] });
}

function drawRecent(trades, markets) {
  const price = (key) => (trade) => priceText(markets, trade.symbol)(trade[key]);
  const columns = [
    ["Closed", "", (trade) => moment(trade.closed)],
    ["Symbol", "symbol", (trade) => trade.symbol],
    ["Side", "", sideOf],
    ["Lots", "number wide", (trade) => trade.lots],
    ["Entry", "number wide", price("entry")],
    ["Closed at", "number wide", price("left")],
    ["Exit", "", (trade) => element("span", { title: EXITS[trade.exit] ?? "" }, trade.exit)],
    ["Net", "number", (trade) => toned(signed(trade.net), trade.net)],
  ];
  fill("#recent", trades ?? null, () =>
    !trades ? [] : trades.length ? table(columns, trades) : paragraph("faint", "None has closed yet."),
  );
}

const candles = new LiveCandles([], [], () => {});

// `history` is null until the journal has been read. Plotly comes last, so that health never waits for it.
async function drawMarket({ markets, stale, holdings }, symbol, history, choose) {
  const market = markets[symbol],
    own = history?.symbol === symbol ? history : null,
    points = own?.equity ?? [];
  drawDecisions(markets, stale, history?.decisions, symbol, choose);
  drawPromise(symbol, market, own?.band);
  drawRecent(history?.recent, markets);
  const moved = points.some(([, equity]) => equity !== points[0][1]);
  one("#equity-chart").hidden = !moved;
  one("#equity-about").textContent = moved
    ? `The whole account's, at the last ${count(points.length)} decisions on ${symbol}.`
    : "Its curve begins when it moves.";
  one("#candle-chart").style.visibility = own ? "" : "hidden";
  if (!(own && window.Plotly)) return;

  const held = holdings
    .filter((p) => p.symbol === symbol)
    .map(({ side, time, price, sl, tp }) => ({ side, time, price, sl, tp }));
  const [chart, band, equity] = ["#candle-chart", "#band-chart", "#equity-chart"].map((selector) => one(selector));
  if (outdated(chart, [own.key, market.forming, market.bid, held, narrow()])) await candles.update(own, market, held);
  if (own.band.length && outdated(band, own.band)) await drawBand(band, own.band);
  if (moved && outdated(equity, own.key)) await drawAccountEquity(equity, points);
  document.body.dataset.ready = "yes";
}
