// ---- The terminal: bars, the symbol's terms, positions and orders. ----

struct Position
{
   ulong ticket; // 0 if there is none
   long time;
   double volume, opened, sl, tp;
};

Terms g_terms;
MqlTick g_tick;
MqlRates g_bars[]; // closed bars, oldest first
Position g_held[2]; // ours, by Slot
bool g_foreign = false; // whether the symbol has a position that is not ours

int Slot(int side)
{
   return side > 0 ? 0 : 1;
}

double ClosingPrice(int side)
{
   return side > 0 ? g_tick.bid : g_tick.ask;
}

// The terminal's ATR: a plain mean of true ranges.
double Atr(int row, int period)
{
   double sum = 0.0;
   for(int i = row; i > row - period; i--)
      sum += MathMax(g_bars[i].high, g_bars[i - 1].close) - MathMin(g_bars[i].low, g_bars[i - 1].close);
   return sum / period;
}

bool ReadTerms()
{
   g_terms.point = _Point;
   g_terms.digits = _Digits;
   g_terms.trade_tick_size = MathMax(SymbolInfoDouble(_Symbol, SYMBOL_TRADE_TICK_SIZE), _Point);
   g_terms.trade_contract_size = SymbolInfoDouble(_Symbol, SYMBOL_TRADE_CONTRACT_SIZE);
   g_terms.volume_min = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MIN);
   g_terms.volume_step = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_STEP);
   g_terms.volume_max = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MAX);
   g_terms.volume_limit = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_LIMIT);
   g_terms.swap_long = SymbolInfoDouble(_Symbol, SYMBOL_SWAP_LONG);
   g_terms.swap_short = SymbolInfoDouble(_Symbol, SYMBOL_SWAP_SHORT);
   g_terms.trade_stops_level = SymbolInfoInteger(_Symbol, SYMBOL_TRADE_STOPS_LEVEL);
   g_terms.trade_freeze_level = SymbolInfoInteger(_Symbol, SYMBOL_TRADE_FREEZE_LEVEL);
   g_terms.trade_calc_mode = SymbolInfoInteger(_Symbol, SYMBOL_TRADE_CALC_MODE);
   g_terms.trade_mode = SymbolInfoInteger(_Symbol, SYMBOL_TRADE_MODE);
   g_terms.order_mode = SymbolInfoInteger(_Symbol, SYMBOL_ORDER_MODE);
   g_terms.swap_mode = SymbolInfoInteger(_Symbol, SYMBOL_SWAP_MODE);
   g_terms.swap_rollover3days = SymbolInfoInteger(_Symbol, SYMBOL_SWAP_ROLLOVER3DAYS);
   // These are divisors, and a division by zero ends an advisor.
   return _Point > 0.0 && g_terms.trade_contract_size > 0.0 && g_terms.volume_step > 0.0 && g_terms.volume_max > 0.0;
}

// False if the list changed under us, so that what we hold is not known.
bool ReadPositions()
{
   g_held[0].ticket = 0;
   g_held[1].ticket = 0;
   g_foreign = false;
   for(int i = PositionsTotal() - 1; i >= 0; i--)
   {
      ulong ticket = PositionGetTicket(i);
      if(ticket == 0)
         return false;
      if(PositionGetString(POSITION_SYMBOL) != _Symbol)
         continue;
      if(PositionGetInteger(POSITION_MAGIC) != InpMagic)
      {
         g_foreign = true;
         continue;
      }
      int slot = Slot(PositionGetInteger(POSITION_TYPE) == POSITION_TYPE_BUY ? 1 : -1);
      g_held[slot].ticket = ticket;
      g_held[slot].time = PositionGetInteger(POSITION_TIME);
      g_held[slot].volume = PositionGetDouble(POSITION_VOLUME);
      g_held[slot].opened = PositionGetDouble(POSITION_PRICE_OPEN);
      g_held[slot].sl = PositionGetDouble(POSITION_SL);
      g_held[slot].tp = PositionGetDouble(POSITION_TP);
   }
   return true;
}

bool Holds(int side)
{
   return g_held[Slot(side)].ticket != 0;
}

ENUM_ORDER_TYPE OrderTypeOf(int side)
{
   return side > 0 ? ORDER_TYPE_BUY : ORDER_TYPE_SELL;
}

// Asked for the largest volume, so that the rounding to cents hardly shows.
bool ProfitPerLot(int side, double opened, double closed, double &profit)
{
   if(!OrderCalcProfit(OrderTypeOf(side), _Symbol, g_terms.volume_max, opened, closed, profit))
      return false;
   profit /= g_terms.volume_max;
   return true;
}

ENUM_ORDER_TYPE_FILLING FillingMode()
{
   long allowed = SymbolInfoInteger(_Symbol, SYMBOL_FILLING_MODE);
   if((allowed & SYMBOL_FILLING_FOK) != 0)
      return ORDER_FILLING_FOK;
   if((allowed & SYMBOL_FILLING_IOC) != 0)
      return ORDER_FILLING_IOC;
   if(SymbolInfoInteger(_Symbol, SYMBOL_TRADE_EXEMODE) == SYMBOL_TRADE_EXECUTION_MARKET)
      return ORDER_FILLING_FOK; // market execution never takes RETURN
   return ORDER_FILLING_RETURN;
}

// Returns the answer's code.
uint Send(MqlTradeRequest &request)
{
   MqlTradeResult result;
   ZeroMemory(result);
   request.symbol = _Symbol;
   request.magic = (ulong)InpMagic;
   if(!OrderSend(request, result) || result.retcode != TRADE_RETCODE_DONE)
      Print("The order was answered with ", result.retcode, " ", result.comment);
   return result.retcode;
}

// Opens a position or, with its ticket, closes one.
uint SendDeal(int side, double volume, double sl, double tp, ulong ticket)
{
   MqlTradeRequest request;
   ZeroMemory(request);
   request.action = TRADE_ACTION_DEAL;
   request.position = ticket;
   request.type = OrderTypeOf(side);
   request.volume = volume;
   request.price = ClosingPrice(-side);
   request.sl = sl;
   request.tp = tp;
   request.deviation = (ulong)InpDeviation;
   request.comment = "tree advisor";
   request.type_time = ORDER_TIME_GTC;
   request.type_filling = FillingMode();
   return Send(request);
}

uint SendStop(int side, double sl)
{
   MqlTradeRequest request;
   ZeroMemory(request);
   request.action = TRADE_ACTION_SLTP;
   request.position = g_held[Slot(side)].ticket;
   request.sl = sl;
   request.tp = g_held[Slot(side)].tp;
   uint retcode = Send(request);
   if(retcode == TRADE_RETCODE_DONE)
      g_held[Slot(side)].sl = sl;
   return retcode;
}

// Whether an order was certainly not filled, and a later tick may do better.
bool WorthRepeating(uint retcode)
{
   return retcode == TRADE_RETCODE_REQUOTE || retcode == TRADE_RETCODE_PRICE_CHANGED ||
          retcode == TRADE_RETCODE_PRICE_OFF || retcode == TRADE_RETCODE_MARKET_CLOSED;
}
