"""What a broker does to an account: carries out requests, and acts on prices with stops, swap and stop-outs."""

import math
from typing import NamedTuple

from mt5bridge import constants as c
from mt5bridge import fills
from mt5bridge.simulator import checks
from mt5bridge.simulator.account import Account, Order, Position, Quote, lots
from mt5bridge.simulator.records import Request
from mt5bridge.timeframes import DAY


class Dealing(NamedTuple):
    retcode: int
    deal: int = 0
    order: int = 0
    volume: float = 0.0
    price: float = 0.0


class Span(NamedTuple):
    """The prices of one side over a bar. A tick is a span of one price."""

    first: float
    high: float
    low: float
    last: float


def stored(account: Account, request: Request) -> Request:
    """A checked request as the broker keeps it."""
    symbol, quirks = account.quotes[checks.subject(account, request)].symbol, account.quirks
    request = request._replace(volume=lots(request.volume), comment=request.comment[: quirks.comment_length])
    if quirks.off_grid_retcode:
        return request
    price, sl, tp = (
        checks.on_grid(symbol, x) if 0 < x < checks.ABSURD else x for x in (request.price, request.sl, request.tp)
    )
    return request._replace(price=price, sl=sl, tp=tp)


def execute(account: Account, request: Request, share: float = 1.0, order: Order | None = None) -> Dealing:
    """Carry out a checked request: for a market order, `share` of it, under the ticket of `order` if it has one."""
    quote, request = account.quotes[checks.subject(account, request)], stored(account, request)
    if request.action == c.TRADE_ACTION_DEAL:
        order, volume, symbol = order or account.new_order(request, quote.time), request.volume, quote.symbol
        if share < 1:
            part = max(
                symbol.volume_min, lots(math.floor(lots(volume * share / symbol.volume_step)) * symbol.volume_step)
            )
            volume = part if lots(volume - part) >= symbol.volume_min else volume  # a remnant must be closable
        deal = account.fill(order, volume, quote.fill(request.side), quote.time)
        retcode = c.TRADE_RETCODE_DONE if volume == request.volume else c.TRADE_RETCODE_DONE_PARTIAL
        return Dealing(retcode, deal.ticket, order.ticket, volume, deal.price)
    if request.action == c.TRADE_ACTION_PENDING:
        return Dealing(c.TRADE_RETCODE_DONE, 0, account.new_order(request, quote.time).ticket, request.volume)
    if request.action == c.TRADE_ACTION_SLTP:
        position = account.target(request)
        assert position is not None
        position.sl, position.tp, position.time_update = request.sl, request.tp, quote.time
        return Dealing(c.TRADE_RETCODE_DONE)
    order = account.orders[request.order]
    if request.action == c.TRADE_ACTION_REMOVE:
        account.retire(order, c.ORDER_STATE_CANCELED, quote.time)
    else:
        changes = {key: getattr(request, key) for key in ("price", "sl", "tp", "type_time", "expiration")}
        account.orders[order.ticket] = order._replace(request=order.request._replace(**changes))
    return Dealing(c.TRADE_RETCODE_DONE, 0, order.ticket)


def on_tick(account: Account, quote: Quote) -> None:
    if account.positions or account.orders:
        _sweep(account, quote, quote.time, Span(*[quote.bid] * 4), Span(*[quote.ask] * 4), math.inf)


def on_bar(account: Account, quote: Quote, time: int, bids: Span, spread: float, began: float = math.inf) -> None:
    """Act on a bar's prices, stamping with `time`. Levels set after the bar `began` meet only its last price."""
    if account.positions or account.orders:
        asks = Span(*[fills.ask_price(quote.symbol, bid, spread) for bid in bids])
        _sweep(account, quote, time, bids, asks, began)


def _sweep(account: Account, quote: Quote, time: int, bids: Span, asks: Span, began: float) -> None:
    def prices(side: int, since: int) -> Span:
        span = bids if side > 0 else asks
        return span if since <= began else Span(*[span.last] * 4)

    account.revalue()
    latest = max(time, began)  # what was set after a bar's end does not meet it at all
    for position in account.held(quote.symbol.name):
        if position.time_update <= latest:
            _exit(account, quote, position, position.tp, prices(position.side, position.time_update), time)
    for order in list(account.orders.values()):
        request = order.request
        if request.action != c.TRADE_ACTION_PENDING or request.symbol != quote.symbol.name or order.time > latest:
            continue
        if time >= _expiry(order):
            account.retire(order, c.ORDER_STATE_EXPIRED, _expiry(order))
            continue
        # A buy stop triggers as a sell position's stop loss does, and a buy limit as its take profit.
        stop, limit = (0.0, request.price) if request.type in checks.LIMITS else (request.price, 0.0)
        span = prices(-request.side, order.time)
        hit, price = fills.exit_fill(quote.symbol, -request.side, stop, limit, *span[:3], quote.costs.slippage)
        if hit != fills.OPEN and checks.no_money(account, request, price):
            account.retire(order, c.ORDER_STATE_REJECTED, time)
        elif hit != fills.OPEN:
            deal = account.fill(order, request.volume, price, time)
            # The bar's extremes may have come before the entry, so they can stop the position but not reward it.
            for position in account.held(request.symbol):
                if position.identifier == deal.position_id:
                    span = prices(position.side, order.time)
                    _exit(
                        account, quote, position, 0.0, span._replace(first=min(max(price, span.low), span.high)), time
                    )


def _expiry(order: Order) -> int:
    """The first second at which a pending order no longer stands."""
    request = order.request
    if request.type_time == c.ORDER_TIME_GTC:
        return 2**63
    if request.type_time == c.ORDER_TIME_SPECIFIED:
        return request.expiration
    return ((order.time if request.type_time == c.ORDER_TIME_DAY else request.expiration) // DAY + 1) * DAY


def _exit(account: Account, quote: Quote, position: Position, tp: float, span: Span, time: int) -> None:
    symbol, side, sl, quirks = quote.symbol, position.side, position.sl, account.quirks
    legs = [(span.high, span.low)]
    if quirks.tester_path:  # a rising bar makes its low first, a falling one its high
        legs.insert(0, (span.first, span.low) if span.last >= span.first else (span.high, span.first))
    for high, low in legs:
        first = sl if quirks.gap_fills_at_level else span.first
        hit, price = fills.exit_fill(symbol, side, sl, tp, first, high, low, quote.costs.slippage)
        if hit != fills.OPEN:
            reason, label, level = (c.DEAL_REASON_SL, "sl", sl) if hit == fills.STOP else (c.DEAL_REASON_TP, "tp", tp)
            _force_close(account, position, price, time, reason, f"[{label} {level:.{symbol.digits}f}]")
            return


def _force_close(account: Account, position: Position, price: float, time: int, reason: int, comment: str) -> None:
    magic = 0 if account.quirks.stop_deal_magic_zero else position.magic
    account.close(position, price, time, reason, magic, "" if account.quirks.blank_stop_comments else comment)


def charge_swap(account: Account, quote: Quote, since: int, until: int, bid: float) -> None:
    if since // DAY >= until // DAY:
        return
    symbol = quote.symbol
    nights = until // DAY - since // DAY if account.quirks.weekend_swap else fills.swap_nights(symbol, since, until)
    for position in account.held(symbol.name):
        charge = fills.swap(symbol, position.side, position.volume, position.price_open, bid, nights)
        account.revalue(position)
        position.swap = fills.money(position.swap + charge)


def stop_out(account: Account) -> None:
    """Close the worst position in an open market until the margin level is restored."""
    while account.positions:
        funds = account.funds()
        if not fills.stopped_out(funds.equity, funds.margin):
            return
        closable = [position for position in account.positions.values() if account.quotes[position.symbol].trading]
        if not closable:
            return
        worst = min(closable, key=account.floating)
        quote, comment = account.quotes[worst.symbol], f"[so {funds.margin_level:.2f}%]"
        _force_close(account, worst, quote.fill(-worst.side), quote.time, c.DEAL_REASON_SO, comment)
