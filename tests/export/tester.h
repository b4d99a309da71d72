// A stand-in for the Strategy Tester, which fills as the backtest does. It follows the advisor's code, and uses its
// arithmetic of prices and swaps, which test_rules.py holds to Python's. It prints each request and each trade.

struct Step { long time, ends; double open, high, low, close, spread; };
template <> Step next() {
   return {next<long>(), next<long>(), next<double>(), next<double>(), next<double>(), next<double>(), next<double>()};
}

double quoted(int side, double bid, double spread) { return side > 0 ? bid : Normalize(g_terms, bid + spread * _Point); }
double closing_of(const Held &p) { return p.side > 0 ? world.tick.bid : world.tick.ask; }
double slipped(int side, double price) { return Normalize(g_terms, price + side * world.slippage * _Point); }
double floating_of(const Held &p, double price) { return profit_of(p.side, p.volume, p.price, price); }

void revalue() {
   world.equity = world.balance, world.margin = 0;
   for (int i = 0; i < world.held.size; i++) {
      const Held &p = world.held[i];
      world.equity += floating_of(p, closing_of(p)) + p.swap, world.margin += margin_of(p.volume, p.price);
   }
   world.equity = Money(world.equity);
}

void book(long time, int side, double volume, double profit, double swap) {
   double commission = -booked(volume * world.commission);
   world.deals.add({time, side < 0, {profit, swap, commission, 0}});
   world.balance = Money(world.balance + (profit + swap + commission));
}

void close_at(int at, long time, double price) {
   Held p = world.held[at];
   book(time, -p.side, p.volume, floating_of(p, price), p.swap);
   printf("trade %ld %d %.17g %.17g %.17g %.17g %ld %.17g\n", p.time, p.side, p.volume, p.price, p.sl, p.tp, time, price);
   world.held[at] = world.held[world.held.size - 1], world.held.size--;
}

bool OrderSend(MqlTradeRequest &r, MqlTradeResult &result) {
   printf("request %ld %d %lu\n", world.now, r.type_filling, r.magic);
   if (world.requests++ < world.answers.size && (result.retcode = world.answers[world.requests - 1])) return false;
   int side = r.type == ORDER_TYPE_BUY ? 1 : -1, at = 0;
   double market = side > 0 ? world.tick.ask : world.tick.bid;
   while (r.position && world.held[at].ticket != r.position) at++;
   bool closes = r.position && side == -world.held[at].side && r.volume == world.held[at].volume;
   if (r.symbol != _Symbol || (r.action == TRADE_ACTION_DEAL && (r.price != market || (r.position && !closes)))) exit(98);
   if (r.action == TRADE_ACTION_SLTP)
      world.held[at].sl = r.sl, world.held[at].tp = r.tp;
   else if (closes)
      close_at(at, world.now, slipped(side, market));
   else {
      world.held.add({_Symbol, side, (long)r.magic, world.now, (ulong)world.requests, r.volume, slipped(side, market), r.sl, r.tp, 0});
      book(world.now, side, r.volume, 0, 0);
   }
   revalue();
   return result.retcode = TRADE_RETCODE_DONE, true;
}

// The stop wins where both levels are touched.
void check_stops(long time, double first, double high, double low, double spread) {
   for (int i = world.held.size - 1; i >= 0; i--) {
      const Held &p = world.held[i];
      double worst = quoted(p.side, p.side > 0 ? low : high, spread), best = quoted(p.side, p.side > 0 ? high : low, spread);
      double opening = quoted(p.side, first, spread);
      if (p.side * (worst - p.sl) <= 0)
         close_at(i, time, slipped(-p.side, p.side * (opening - p.sl) < 0 ? opening : p.sl));
      else if (p.tp > 0 && p.side * (best - p.tp) >= 0)
         close_at(i, time, p.tp);
   }
}

double equity_at(double bid, double spread) {
   double floating = 0;
   for (int i = 0; i < world.held.size; i++) {
      const Held &p = world.held[i];
      double price = quoted(p.side, bid, spread);
      price = p.side * (price - p.sl) < 0 ? p.sl : p.tp > 0 && p.side * (price - p.tp) > 0 ? p.tp : price;
      floating += floating_of(p, price) + p.swap;
   }
   return Money(world.balance + floating);
}

void open_bar(const Step &bar) {
   int nights = SwapNights(g_terms, world.now, bar.time);
   world.now = bar.time, world.tick = {bar.open, quoted(-1, bar.open, bar.spread)};
   for (int i = 0; i < world.held.size; i++) {
      Held &p = world.held[i];
      double swap = SwapAmount(g_terms, p.side, p.volume, p.price, bar.open, nights);
      p.swap = Money(p.swap + booked(g_terms.swap_mode == SWAP_IN_DEPOSIT ? swap : converted(swap, bar.open)));
   }
   check_stops(bar.time, bar.open, bar.open, bar.open, bar.spread);
   for (revalue(); world.held.size && world.equity < Money(world.margin) * 50.0 / 100.0; revalue()) {
      const Held &a = world.held[0], &b = world.held[world.held.size - 1];
      int worst = floating_of(a, closing_of(a)) < floating_of(b, closing_of(b)) ? 0 : world.held.size - 1;
      close_at(worst, bar.time, slipped(-world.held[worst].side, closing_of(world.held[worst])));
   }
}

int main() {
   Array<Step> steps = several<Step>();
   world.now = steps[0].time;
   world.deals.add({world.now, DEAL_TYPE_BALANCE, {world.balance, 0, 0, 0}});
   if (int failure = OnInit()) return failure;
   ReadTerms();
   for (int i = 0; i < steps.size && !world.removed; i++) {
      const Step &bar = steps[i];
      open_bar(bar);
      // Later ticks only repeat what has failed. But under a loss limit they would see an entry's costs before the backtest.
      for (int tick = 0; tick < (g_limits.on_equity ? 1 : 3); tick++) OnTick();
#ifdef KIND_RSI
      printf("inputs");
      for (int column = 0; column < g_inputs.size; column++) printf(" %.17g", g_inputs[column]);
      printf("\n");
#endif
      // The backtest holds a bar's worst equity against the limits, but trades only at openings.
      world.equity = MathMin(equity_at(bar.low, bar.spread), equity_at(bar.high, bar.spread)), world.tick = {0, 0};
      OnTick();
      check_stops(bar.ends - 1, bar.open, bar.high, bar.low, bar.spread);
   }
   const Step &last = steps[steps.size - 1];
   while (world.held.size) close_at(0, last.ends - 1, quoted(world.held[0].side, last.close, last.spread));
   OnDeinit(0);
   printf("balance %.17g\n", world.balance);
#ifdef KIND_RSI
   for (int probes = next<int>(); probes; probes--) {
      for (int column = 0; column < g_inputs.size; column++) g_inputs[column] = next<double>();
      printf("answer %.17g %.17g\n", Prediction(), Rounded(g_inputs[0], 1e6));
   }
#endif
}
