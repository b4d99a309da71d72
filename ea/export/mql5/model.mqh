// ---- The signal: the trees' answer, scaled by how the models before them held up on unseen bars. ----

double g_inputs[];

// The trees' mean answer for g_inputs: the share of rises or, for a model of gains, the gain in usual ranges.
double Prediction()
{
   double sum = 0.0;
   for(int tree = 0; tree < ArraySize(ROOTS); tree++)
   {
      int node = ROOTS[tree];
      while(LEFTS[node] != 0)
         node = g_inputs[FEATURES[node]] <= VALUES[node] ? LEFTS[node] : LEFTS[node] + 1;
      sum += VALUES[node];
   }
   return sum / ArraySize(ROOTS);
}

// The side for the bar that opens at `bar`, and a buy's expected gain in price. g_bars holds `count` closed bars.
int ReadSignal(long bar, int count, double &gain)
{
   if(count <= WARM_UP_BARS)
   {
      Print("No signal yet: the inputs need more than ", WARM_UP_BARS, " closed bars, and there are ", count, ".");
      return 0;
   }
   for(int source = 1; source < ArraySize(SYMBOLS); source++)
      if(!ReadOther(source, count))
         return 0;
   for(int column = 0; column < ArraySize(COLUMN_KINDS); column++)
      g_inputs[column] = InputValue(column, count);
   double score = CLASSIFIES ? 2.0 * Prediction() - 1.0 : Prediction();
   double p_up = 0.5 + MathMax(-SUREST, MathMin(CHANCE_SLOPE * score, SUREST));
   if(score > 0.0 && p_up <= 0.5)
      p_up = 0.5 + DBL_EPSILON / 2.0;
   gain = Rounded(GAIN_SLOPE * score * Unit(count - 1, 1), 1000000000000.0);
   return Signal(p_up, InpMinConfidence);
}

// Whether the advisor may run here.
bool StartSignals()
{
   if(MQLInfoInteger(MQL_TESTER) == 0 && !InpOutsideTester)
      return Refuse("This advisor is for the Strategy Tester. To trade on a chart, allow that in its inputs.");
   if(InpMinConfidence < 0.5 || InpMinConfidence > 1.0)
      return Refuse("The least probability is from 0.5 to 1.");
   for(int source = 1; source < ArraySize(SYMBOLS); source++)
      if(!SymbolSelect(SYMBOLS[source] + InpSuffix, true))
         return Refuse("The broker lacks " + SYMBOLS[source] + InpSuffix + ", which the model reads. Set its suffix.");
   if(StringFind(_Symbol, TRAINED_SYMBOL) < 0)
      Print("WARNING: the model was trained on ", TRAINED_SYMBOL, ", not on ", _Symbol, ".");
   if(TimeCurrent() < (datetime)UNSEEN_FROM)
      Print("WARNING: results before ", TimeToString((datetime)UNSEEN_FROM), " are in-sample, and say nothing of the future.");
   ArrayResize(g_inputs, ArraySize(COLUMN_KINDS));
   return true;
}
