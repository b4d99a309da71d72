// ---- The account's loss limits and profit target. They count from when the advisor starts. ----

long g_day_began = 0;
long g_traded_on = 0; // when the last day with an entry began
int g_trading_days = 0;
double g_anchor = 0.0;
double g_peak = 0.0;
bool g_halted_for_day = false;
bool g_halted_for_good = false;
bool g_won = false;

// The equity at which trading halts for good.
double LastingFloor()
{
   return MathMax(LossFloor(g_peak, g_limits.drawdown), LossFloor(g_limits.initial, g_limits.max_loss));
}

// Halts if the equity has reached a loss limit.
void HoldLimits(double equity)
{
   if(!g_halted_for_good && equity <= LastingFloor())
   {
      g_halted_for_good = true;
      Print("Halted: the equity has reached its loss limit.");
   }
   if(equity <= DailyFloor(g_limits, g_anchor))
      g_halted_for_day = true;
}

// What trades have added to the balance since `since`.
bool ReadBooked(long since, double &sum)
{
   if(!HistorySelect((datetime)since, (datetime)((long)TimeCurrent() + DAY)))
      return false;
   for(int i = 0; i < HistoryDealsTotal(); i++)
   {
      ulong deal = HistoryDealGetTicket(i);
      long type = HistoryDealGetInteger(deal, DEAL_TYPE);
      if(type == DEAL_TYPE_BUY || type == DEAL_TYPE_SELL)
         sum += HistoryDealGetDouble(deal, DEAL_PROFIT) + HistoryDealGetDouble(deal, DEAL_SWAP) +
                HistoryDealGetDouble(deal, DEAL_COMMISSION) + HistoryDealGetDouble(deal, DEAL_FEE);
   }
   return true;
}

// Begins a new day if one is due, and follows the peak and the target.
void WatchAccount(long now)
{
   double equity = AccountInfoDouble(ACCOUNT_EQUITY);
   double balance = AccountInfoDouble(ACCOUNT_BALANCE);
   long began = Latest(RESET_SINCE, RESET_AT, now);
   double booked = 0.0;
   if(began > g_day_began && ReadBooked(began, booked))
   {
      g_day_began = began;
      g_halted_for_day = false;
      g_anchor = DayAnchor(g_limits, Money(balance - booked), equity - balance);
   }
   g_peak = MathMax(g_peak, equity);
   HoldLimits(equity);
   g_won = TargetMet(g_limits, equity, g_trading_days);
}

bool Halted()
{
   return g_halted_for_day || g_halted_for_good || g_won;
}

void NoteEntry()
{
   if(g_traded_on != g_day_began)
      g_trading_days++;
   g_traded_on = g_day_began;
}

// Whether the account has room for a trade that loses `loss` at its stop. A position that we hold is on the other side,
// so it shares no bet with the trade.
Check JudgeAccount(int side, double volume, double loss)
{
   double equity = AccountInfoDouble(ACCOUNT_EQUITY);
   double least = MathMax(DailyFloor(g_limits, g_anchor), LastingFloor());
   double risk = 0.0, margin = 0.0, floating = 0.0, at_stop = 0.0;
   if(Holds(-side))
   {
      int slot = Slot(-side);
      if(!ProfitPerLot(-side, g_held[slot].opened, ClosingPrice(-side), floating) ||
         !ProfitPerLot(-side, g_held[slot].opened, g_held[slot].sl, at_stop))
         return CHECK_LOSS_LIMIT;
      risk = g_held[slot].volume * StillAtRisk(0.0, at_stop);
      least += g_held[slot].volume * StillAtRisk(floating, at_stop);
   }
   Check check = JudgePortfolio(g_limits, equity, loss, Holds(-side) ? 1 : 0, risk, 0.0);
   if(check != CHECK_PASSED)
      return check;
   if(!OrderCalcMargin(OrderTypeOf(side), _Symbol, volume, ClosingPrice(-side), margin))
      return CHECK_MARGIN;
   return JudgeFunds(loss, margin, AccountInfoDouble(ACCOUNT_MARGIN_FREE), equity, least);
}
