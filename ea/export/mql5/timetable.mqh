// ---- The server's calendar: the rollover, the day's reset and the blackouts. ----

long g_weekend_begins = 0;
long g_weekend_ends = 0;

// How many of `times`, which are in order, are at or before `time`.
int CountUpTo(const long &times[], long time)
{
   int low = 0;
   int high = ArraySize(times);
   while(low < high)
   {
      int middle = (low + high) / 2;
      if(times[middle] <= time)
         low = middle + 1;
      else
         high = middle;
   }
   return low;
}

// When a daily event falls on the day that begins at `midnight`. From each of `since` on, it is `at` after midnight.
long OnDay(const long &since[], const long &at[], long midnight)
{
   return midnight + at[CountUpTo(since, midnight) - 1];
}

// The last such event at or before `time`.
long Latest(const long &since[], const long &at[], long time)
{
   long midnight = time - time % DAY + 2 * DAY;
   while(OnDay(since, at, midnight) > time)
      midnight -= DAY;
   return OnDay(since, at, midnight);
}

// The end of the rollover that `time` falls in, or else the time itself.
long AfterRollover(long time)
{
   long passed = Latest(ROLLOVER_SINCE, ROLLOVER_AT, time) + HOUR;
   return passed > time ? passed : time;
}

// Whether a bar is long enough to wait out the rollover.
bool LongBars()
{
   return BAR_SECONDS > HOUR;
}

// For the gate: whether a trade on the bar that opens at `bar` has its time exit in the rollover.
bool ClosesAtRollover(long bar)
{
   long ends = bar + g_plan.horizon % DAY;
   return g_plan.max_bars > 0 && !g_plan.holds_on && !LongBars() && AfterRollover(ends) > ends;
}

// Whether that bar has no time exit: a position that holds on also waits out the rollover.
bool HeldThrough(long bar)
{
   return !LongBars() && AfterRollover(bar) > bar;
}

// When the signal of the bar after `bar` can be acted on. A position is closed at the last such moment before its
// blackout, as in the backtest.
long FlatUntil(long bar)
{
   return LongBars() ? AfterRollover(bar + BAR_SECONDS) : bar + BAR_SECONDS;
}

// How long before Friday's rollover the market closed, in the week that ends with the midnight `saturday`.
double ClosedEarly(long saturday)
{
   long friday = OnDay(ROLLOVER_SINCE, ROLLOVER_AT, saturday);
   MqlRates last[];
   if(CopyRates(_Symbol, _Period, (datetime)(friday - 1), 1, last) != 1)
      return 0.0;
   long early = friday - ((long)last[0].time + BAR_SECONDS);
   return (early > 0 && early < WEEK / 2) ? (double)early : 0.0;
}

// When the weekend that is under way begins, or else the next. The close is the median of the last three.
long WeekendBegins(long now)
{
   if(now < g_weekend_ends)
      return g_weekend_begins;
   long saturday = now - (now - 2 * DAY) % WEEK - WEEK; // the first day of 1970 was a Thursday
   while(OnDay(ROLLOVER_SINCE, ROLLOVER_AT, saturday + 2 * DAY) <= now)
      saturday += WEEK;
   double a = ClosedEarly(saturday - WEEK);
   double b = ClosedEarly(saturday - 2 * WEEK);
   double c = ClosedEarly(saturday - 3 * WEEK);
   long early = (long)MathMax(MathMin(a, b), MathMin(MathMax(a, b), c));
   g_weekend_begins = OnDay(ROLLOVER_SINCE, ROLLOVER_AT, saturday) - early - InpBeforeWeekend;
   g_weekend_ends = OnDay(ROLLOVER_SINCE, ROLLOVER_AT, saturday + 2 * DAY);
   return g_weekend_begins;
}

bool WeekendMet(long now, long flat_until)
{
   return InpBeforeWeekend >= 0 && (WeekendBegins(now) <= now || WeekendBegins(now) < flat_until);
}

bool NewsMet(long now, long flat_until)
{
   long begins = NEWS_BEGINS[CountUpTo(NEWS_ENDS, now)];
   return begins <= now || (InpCloseForNews && begins < flat_until);
}

// The first blackout that bars an entry, or CHECK_PASSED.
Check Blackout(long now, long flat_until)
{
   bool in_hours = false;
   for(int i = 0; i < ArraySize(HOURS_OPEN); i++)
      in_hours = in_hours || (now - HOURS_OPEN[i]) % DAY < HOURS_LAST[i];
   if(!in_hours)
      return CHECK_HOURS;
   if(WEEKDAYS[(int)((now / DAY + 3) % 7)] == 0)
      return CHECK_WEEKDAY;
   if(WeekendMet(now, flat_until))
      return CHECK_WEEKEND;
   if(NewsMet(now, flat_until))
      return CHECK_NEWS;
   return now >= CALENDAR_UNTIL ? CHECK_CALENDAR : CHECK_PASSED;
}

// Whether a blackout closes positions.
bool MustBeFlat(long now, long flat_until)
{
   return WeekendMet(now, flat_until) || (InpCloseForNews && NewsMet(now, flat_until));
}
