// ---- The model's inputs, as ea/strategy/inputs.py has them. Sums run in its order, to give the same doubles. ----

// To a multiple of 1 / `scale` with halves to even, as in training, so that a value on a threshold takes the same branch.
double Rounded(double value, double scale)
{
   double scaled = value * scale;
   double whole = MathRound(scaled);
   if(MathAbs(whole - scaled) == 0.5)
      whole = 2.0 * MathRound(scaled / 2.0);
   return whole / scale;
}

double InUnits(double amount, double unit)
{
   if(unit == 0.0)
      return 0.0;
   return amount / unit;
}

// The usual range of so many bars.
double Unit(int row, int span)
{
   return Atr(row, UNIT_BARS) * MathSqrt((double)span);
}

double HighestOf(int row, int span)
{
   double high = g_bars[row].high;
   for(int i = row - 1; i > row - span; i--)
      high = MathMax(high, g_bars[i].high);
   return high;
}

double LowestOf(int row, int span)
{
   double low = g_bars[row].low;
   for(int i = row - 1; i > row - span; i--)
      low = MathMin(low, g_bars[i].low);
   return low;
}

// Wilder's averages, from so far back that their start no longer shows.
double Rsi(int row)
{
   double gain = 0.0, loss = 0.0;
   for(int i = 1; i <= row; i++)
   {
      double change = g_bars[i].close - g_bars[i - 1].close;
      int length = i < RSI_PERIOD ? i : RSI_PERIOD;
      gain += (MathMax(change, 0.0) - gain) / length;
      loss += (MathMax(-change, 0.0) - loss) / length;
   }
   if(gain + loss == 0.0)
      return 50.0;
   return 100.0 * gain / (gain + loss);
}

double StochMain(int row)
{
   double above = 0.0, span = 0.0;
   for(int i = row; i > row - STOCH_SLOWING; i--)
   {
      double low = LowestOf(i, STOCH_K);
      above += g_bars[i].close - low;
      span += HighestOf(i, STOCH_K) - low;
   }
   if(span == 0.0)
      return 100.0;
   return 100.0 * (above / span);
}

double StochSignal(int row)
{
   double sum = 0.0;
   for(int i = row; i > row - STOCH_D; i--)
      sum += StochMain(i);
   return sum / STOCH_D;
}

double Body(int row)
{
   return InUnits(g_bars[row].close - g_bars[row].open, g_bars[row].high - g_bars[row].low);
}

// The close's place in the range of `span` bars, from -1 to 1.
double Place(int row, int span)
{
   double high = HighestOf(row, span);
   double low = LowestOf(row, span);
   return InUnits(2.0 * g_bars[row].close - high - low, high - low);
}

double Stretch(int row)
{
   double sum = Body(row);
   for(int i = 0; i < ArraySize(CANDLE_SPANS); i++)
      sum += Place(row, CANDLE_SPANS[i]);
   return sum / (ArraySize(CANDLE_SPANS) + 1);
}

// When the bar of a longer timeframe that holds `row` opens. Weeks begin on Sunday.
long LongerOpening(int row, int span)
{
   long time = (long)g_bars[row].time;
   long period = (long)span * BAR_SECONDS;
   return time - (time - (period == WEEK ? 3 * DAY : 0)) % period;
}

// The last row before that longer bar.
int RowBefore(int row, int span)
{
   long opening = LongerOpening(row, span);
   while(row > 0 && (long)g_bars[row].time >= opening)
      row--;
   return row;
}

// An input from the closed bars of the timeframe that is `span` times as long.
double Longer(int kind, int row, int span)
{
   bool closed = LongerOpening(row, span) + (long)span * BAR_SECONDS <= (long)g_bars[row].time + BAR_SECONDS;
   int last = closed ? row : RowBefore(row, span);
   int before = RowBefore(last, span);
   double move = g_bars[row].close - g_bars[last].close;
   if(kind == KIND_LONGER_RETURN1)
      move = g_bars[last].close - g_bars[before].close;
   if(kind == KIND_LONGER_RETURN3)
      move = (g_bars[last].close - g_bars[RowBefore(RowBefore(before, span), span)].close) / MathSqrt(3.0);
   if(kind == KIND_LONGER_RANGE)
      move = HighestOf(last, last - before) - LowestOf(last, last - before);
   return InUnits(move, Unit(row, span));
}

double Unrounded(int kind, int row, int span)
{
   long closes = (long)g_bars[row].time + BAR_SECONDS;
   MqlDateTime date;
   TimeToStruct((datetime)closes, date);
   switch(kind)
   {
      case KIND_RSI: return Rsi(row);
      case KIND_STOCH_MAIN: return StochMain(row);
      case KIND_STOCH_SIGNAL: return StochSignal(row);
      case KIND_BODY: return Body(row);
      case KIND_PLACE: return Place(row, span);
      case KIND_STRETCH: return Stretch(row);
      case KIND_HOUR: return (double)(closes % DAY) / HOUR;
      case KIND_WEEKDAY: return (double)((closes / DAY + 3) % 7 + 1);
      case KIND_DAY: return (double)date.day;
      case KIND_MONTH: return (double)date.mon;
      case KIND_RETURN: return InUnits(g_bars[row].close - g_bars[row - span].close, Unit(row, span));
      case KIND_RANGE: return InUnits(HighestOf(row, span) - LowestOf(row, span), Unit(row, span));
   }
   return Longer(kind, row, span);
}

// g_bars holds `count` bars of each of SYMBOLS in turn.
double InputValue(int column, int count)
{
   int row = (COLUMN_SYMBOLS[column] + 1) * count - 1 - COLUMN_LAGS[column];
   double value = Rounded(Unrounded(COLUMN_KINDS[column], row, COLUMN_SPANS[column]), 1000000.0);
   if(COLUMN_CHANGES[column] == 0)
      return value;
   double earlier = Unrounded(COLUMN_KINDS[column], row - COLUMN_CHANGES[column], COLUMN_SPANS[column]);
   return Rounded(value - Rounded(earlier, 1000000.0), 1000000000.0);
}

// Adds another symbol's bars to g_bars, each as it was known at a close of ours. False if it lacks the newest.
bool ReadOther(int source, int count)
{
   string name = SYMBOLS[source] + InpSuffix;
   MqlRates other[];
   datetime since = g_bars[0].time;
   if(CopyRates(name, _Period, since, 1, other) == 1)
      since = other[0].time;
   int copied = CopyRates(name, _Period, since, g_bars[count - 1].time, other);
   if(copied < 1 || other[copied - 1].time != g_bars[count - 1].time)
      return false;
   if(other[0].time > g_bars[count - 1 - WARM_UP_BARS].time)
      return false;
   ArrayResize(g_bars, (source + 1) * count);
   int known = 0;
   for(int row = 0; row < count; row++)
   {
      while(known + 1 < copied && other[known + 1].time <= g_bars[row].time)
         known++;
      g_bars[source * count + row] = other[known];
   }
   return true;
}
