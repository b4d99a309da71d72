// Everything that is drawn from the heartbeat alone: health, tiles and open positions.
// As in the report, text reaches the page only as text nodes.

const span = (className, ...children) => element("span", { className }, ...children);
const paragraph = (className, text) => element("p", { className }, ...worded(text));
const sideName = (side) => (side > 0 ? "buy" : "sell");
const titled = (text) => text[0].toUpperCase() + text.slice(1);

// Messages mark commands with backticks.
const worded = (text) => text.split(/`(ea [^`]*)`/).map((part, n) => (n % 2 ? element("code", {}, part) : part));

function duration(seconds) {
  const minutes = Math.max(1, Math.round(seconds / 60)),
    hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.round(hours / 24)} days`;
  return [hours && `${hours} h`, minutes % 60 && `${minutes % 60} min`].filter(Boolean).join(" ");
}

const shownFrom = new WeakMap();

// Whether `node` has yet to be drawn from `data`.
function outdated(node, data) {
  const text = JSON.stringify(data),
    differs = shownFrom.get(node) !== text;
  shownFrom.set(node, text);
  return differs;
}

// Rebuilds a node only if its data has changed, and keeps the keyboard's place in it.
function fill(selector, data, build) {
  const node = one(selector);
  if (!outdated(node, data)) return;
  const focused = node.contains(document.activeElement) && document.activeElement.value;
  node.replaceChildren(...[build(data)].flat());
  all("button", node)
    .find((button) => button.value === focused)
    ?.focus({ preventScroll: true });
}

// A column is [heading, classes, how to show a row].
function table(columns, rows) {
  const line = (tag, content) =>
    element("tr", {}, ...columns.map((column) => element(tag, { className: column[1] }, ...[content(column)].flat())));
  const body = rows.map((row) => line("td", ([, , show]) => show(row)));
  return element(
    "table",
    {},
    element(
      "thead",
      {},
      line("th", ([heading]) => heading),
    ),
    element("tbody", {}, ...body),
  );
}

function drawAdvisors(advisors, chosen, choose) {
  one("#advisors").hidden = advisors.length < 2;
  const cards = advisors.map(({ id, name, mode, magic, tone, headline }) => ({
    id,
    name,
    mode,
    magic,
    tone,
    headline,
  }));
  fill("#advisors", [cards, chosen?.id], () =>
    cards.map((card) =>
      element(
        "button",
        { value: card.id, className: card.tone, ariaPressed: card.id === chosen.id, onclick: () => choose(card.id) },
        element("b", {}, card.name),
        span("faint", `${titled(card.mode)} · ${card.magic}`),
        span("", element("i", { className: "dot" }), card.headline),
      ),
    ),
  );
}

function drawHealth({ tone, headline, sentence, warnings, name, mode, magic, config, beat }) {
  one("#health").className = `ruling ${tone}`;
  fill("#headline", headline, worded);
  fill("#sentence", sentence, worded);
  const kind = mode === "live" && { real: "real-money ", demo: "demo ", contest: "contest " }[beat.account_kind];
  const account = beat.account && `${kind || ""}account ${beat.account}`;
  const run = { live: "Live run", paper: "Paper run", demo: "Demo" }[mode];
  fill("#who", [`${run} on ${name}`, account, `magic ${magic}`].filter(Boolean).join(" · "), (text) => text);
  one("#who").title = config;
  fill("#warnings", [warnings, tone], () => warnings.map((text) => paragraph(tone === "bad" ? "bad" : "warn", text)));
}

function tile(name, figure, ...rest) {
  return element("div", {}, element("dt", {}, name), element("dd", {}, figure, ...rest));
}

const figure = (className, ...children) => element("b", { className }, ...children);
const result = (sum) => figure(sum > 0 ? "up" : sum < 0 ? "down" : "", signed(sum));

function limitTile({ name, unit, room, whole, reached, level, until, goal }, now) {
  const used = reached ? 1 : Math.max(0, Math.min(1, 1 - room / whole || 0)),
    danger = level === undefined ? 0 : used, // to fill a limit that only makes entries wait is routine
    tone = goal ? "good" : danger >= 0.8 ? "bad" : danger >= 0.5 ? "warn" : "idle",
    number = unit === "money" ? amount : count;
  const meter = element(
    "span",
    { className: `meter ${tone}`, role: "meter", ariaLabel: `${name}, used`, ariaValueNow: Math.round(100 * used) },
    element("i", { style: `width: ${100 * used}%` }),
  );
  const left = [number(room), element("small", {}, goal ? " to go" : " left")];
  const remarks = [
    level === undefined
      ? `${reached ? "the limit is" : "of"} ${number(whole)}`
      : `${goal ? "at" : "floor"} ${amount(level)}`,
    until > now && `resets in ${duration(until - now)}`,
  ].map((text) => text && text.replaceAll(" ", "\u00a0"));
  return tile(name, figure(tone, ...(reached ? ["Reached"] : left)), meter, remarks.filter(Boolean).join(", "));
}

function blackoutTile({ cause, symbols, begins, ends, closes }, now) {
  const during = begins <= now;
  const remark = `${cause}, on ${symbols.length > 3 ? `${symbols.length} symbols` : symbols.join(", ")}${closes ? "; closes positions" : ""}`;
  const until = during ? `ends in ${duration(ends - now)}` : `in ${duration(begins - now)}`;
  return tile(during ? "Blackout now" : "Next blackout", figure(during ? "warn" : "", until), remark);
}

function drawTiles({ currency, equity, balance, closed_today, floating, limits, blackout, market_time }) {
  const now = market_time - (market_time % 60),
    today = closed_today !== null;
  fill("#tiles", [currency, equity, balance, closed_today, floating, limits, blackout, now], () => [
    tile(`Equity, ${currency}`, figure("", amount(equity)), `balance ${amount(balance)}`),
    tile("Closed today", today ? result(closed_today) : figure("", "unknown"), `floating ${signed(floating)}`),
    ...(limits ? limits.map((limit) => limitTile(limit, now)) : []),
    ...(limits?.length === 0 ? [tile("Loss limits", figure("", "None"), "set them under risk in the settings")] : []),
    ...(blackout ? [blackoutTile(blackout, now)] : []),
  ]);
}

// Where the price stands between the stop, on the left, and the target.
function gauge({ side, price, sl, tp, now, text }) {
  const from = sl || price - side * Math.abs((tp || now || price) - price),
    to = tp || price + side * Math.max(Math.abs(price - from), 1.2 * side * ((now ?? price) - price));
  const place = (level) => `${100 * Math.max(0, Math.min(1, (level - from) / (to - from) || 0))}%`;
  const track = element("div", { className: "track", style: `--entry: ${place(price)}; --now: ${place(now)}` });
  if (now) track.append(element("i"));
  const ends = [
    sl ? span("", span("faint", "stop "), text(sl)) : element("b", { className: "down" }, "no stop"),
    now ? span("", span("faint", "now "), text(now)) : "",
    tp ? span("", span("faint", "target "), text(tp)) : span("faint", "no target"),
  ];
  return element("div", { className: "levels" }, track, element("div", { className: "ends" }, ...ends));
}

const priceText = (markets, symbol) => (price) =>
  markets[symbol] ? price.toFixed(markets[symbol].digits) : `${price}`;

function drawPositions({ holdings = [], markets = {} }) {
  const rows = holdings.map((p) => ({ ...p, now: markets[p.symbol]?.[p.side > 0 ? "bid" : "ask"] }));
  const what = (p) => [
    element("b", { className: "symbol" }, p.symbol),
    " ",
    toned(sideName(p.side), p.side),
    ` ${p.volume} at ${p.text(p.price)}`,
  ];
  const columns = [
    ["Position", "", what],
    ["Opened", "wide faint", (p) => when(p.time)],
    ["", "gauge", gauge],
    ["Floating", "number", (p) => element("b", {}, toned(signed(p.profit), p.profit))],
  ];
  fill("#held", rows, () =>
    rows.length
      ? table(
          columns,
          rows.map((p) => ({ ...p, text: priceText(markets, p.symbol) })),
        )
      : paragraph("faint", "None."),
  );
}
