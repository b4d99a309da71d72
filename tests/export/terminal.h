// Stand-ins for the parts of MQL5 that the exported advisor uses, so that a C++ compiler can run it.
// Standard input gives the symbol and the account, then ticks. Each order goes to standard output.
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

using std::string;
typedef long datetime;
typedef unsigned long ulong;
#define input const
#define EMPTY_VALUE DBL_MAX

enum ENUM_TIMEFRAMES { PERIOD_H1 = 3600, PERIOD_H4 = 14400 };
enum ENUM_ORDER_TYPE_FILLING { ORDER_FILLING_FOK, ORDER_FILLING_IOC, ORDER_FILLING_RETURN };
enum ENUM_ORDER_TYPE { ORDER_TYPE_BUY, ORDER_TYPE_SELL };
enum Real { SYMBOL_TRADE_TICK_SIZE, SYMBOL_VOLUME_MIN, SYMBOL_VOLUME_STEP, SYMBOL_VOLUME_MAX, SYMBOL_VOLUME_LIMIT };
enum Whole { SYMBOL_TRADE_STOPS_LEVEL, SYMBOL_FILLING_MODE, SYMBOL_TRADE_EXEMODE };
enum Field { POSITION_SYMBOL, POSITION_TYPE, POSITION_MAGIC };
const int INVALID_HANDLE = -1, INIT_SUCCEEDED = 0, INIT_FAILED = 1, INIT_PARAMETERS_INCORRECT = 32767, MQL_TESTER = 6,
   ACCOUNT_MARGIN_MODE = 53, ACCOUNT_MARGIN_MODE_RETAIL_HEDGING = 2, POSITION_TYPE_BUY = 0, SYMBOL_FILLING_FOK = 1,
   SYMBOL_FILLING_IOC = 2, SYMBOL_TRADE_EXECUTION_MARKET = 2, TRADE_ACTION_DEAL = 1, ORDER_TIME_GTC = 0, PRICE_CLOSE = 1,
   MODE_SMA = 0, STO_LOWHIGH = 0;
const unsigned TRADE_RETCODE_REQUOTE = 10004, TRADE_RETCODE_DONE = 10009, TRADE_RETCODE_MARKET_CLOSED = 10018,
   TRADE_RETCODE_PRICE_CHANGED = 10020, TRADE_RETCODE_PRICE_OFF = 10021;

struct MqlTick { double bid, ask; };
struct MqlTradeResult { unsigned retcode; string comment; };
struct MqlTradeRequest {
   int action, type_time;
   ENUM_ORDER_TYPE type;
   ENUM_ORDER_TYPE_FILLING type_filling;
   string symbol, comment;
   double volume, price, sl, tp;
   ulong deviation, magic;
};
struct Held { string symbol; long type, magic; };

string _Symbol;
ENUM_TIMEFRAMES _Period;
int _Digits;
double _Point;
struct {
   long tester, margin_mode, wholes[3], now, opened[2], bars;
   double reals[5], lines[4];
   unsigned retcode;
   MqlTick tick;
   std::vector<Held> held;
   Held selected;
} world;

double MathRound(double x) { return std::round(x); }
double MathCeil(double x) { return std::ceil(x); }
double MathFloor(double x) { return std::floor(x); }
double MathAbs(double x) { return std::fabs(x); }
double MathMin(double a, double b) { return a < b ? a : b; }
double MathMax(double a, double b) { return a > b ? a : b; }
double NormalizeDouble(double x, int digits) { return std::round(x * std::pow(10, digits)) / std::pow(10, digits); }
int StringFind(string text, string part) { return (int)text.find(part); }
template <class T> void ZeroMemory(T &value) { value = T(); }
template <class... T> void Print(T... parts) { (std::cerr << ... << parts) << "\n"; }
template <class... T> void Alert(T... parts) { Print(parts...); }
int GetLastError() { return 0; }
int MQLInfoInteger(int) { return (int)world.tester; }
long AccountInfoInteger(int) { return world.margin_mode; }
double SymbolInfoDouble(string, Real which) { return world.reals[which]; }
long SymbolInfoInteger(string, Whole which) { return world.wholes[which]; }
bool SymbolInfoTick(string, MqlTick &tick) { tick = world.tick; return true; }
datetime TimeCurrent() { return world.now; }
datetime iTime(string, ENUM_TIMEFRAMES, int shift) { return world.opened[shift]; }
int Bars(string, ENUM_TIMEFRAMES) { return (int)world.bars; }
int PeriodSeconds(ENUM_TIMEFRAMES period) { return period; }
int iRSI(string, ENUM_TIMEFRAMES, int period, int) { Print("RSI ", period); return 0; }
int iStochastic(string, ENUM_TIMEFRAMES, int k, int d, int slowing, int, int) {
   Print("Stochastic K ", k, " D ", d, " slowing ", slowing);
   return 1;
}
int iATR(string, ENUM_TIMEFRAMES, int period) { Print("ATR ", period); return 3; }
bool IndicatorRelease(int) { return true; }
// Only the last closed bar is on offer.
int CopyBuffer(int handle, int line, int shift, int count, double *into) {
   into[0] = world.lines[handle + line];
   return shift == 1 && count == 1 ? 1 : -1;
}
int PositionsTotal() { return (int)world.held.size(); }
ulong PositionGetTicket(int index) { world.selected = world.held.at(index); return index + 1; }
string PositionGetString(Field) { return world.selected.symbol; }
long PositionGetInteger(Field which) { return which == POSITION_TYPE ? world.selected.type : world.selected.magic; }
bool OrderSend(const MqlTradeRequest &r, MqlTradeResult &result) {
   printf("%ld %d %.17g %.17g %.17g %.17g %d %lu\n", world.now, r.type == ORDER_TYPE_BUY ? 1 : -1, r.volume, r.price,
      r.sl, r.tp, r.type_filling, r.magic);
   result.retcode = world.retcode;
   return result.retcode == TRADE_RETCODE_DONE;
}

int OnInit();
void OnTick();
void OnDeinit(const int);

int main() {
   using std::cin;
   int period, count;
   cin >> _Symbol >> period >> _Digits >> _Point >> world.tester >> world.margin_mode >> world.now;
   _Period = (ENUM_TIMEFRAMES)period;
   for (double &value : world.reals) cin >> value;
   for (long &value : world.wholes) cin >> value;
   if (int failure = OnInit()) return failure;
   while (cin >> world.now >> world.opened[0] >> world.opened[1] >> world.bars >> world.tick.bid >> world.tick.ask) {
      cin >> world.lines[0] >> world.lines[1] >> world.lines[2] >> world.lines[3] >> world.retcode >> count;
      world.held.resize(count);
      for (Held &held : world.held) cin >> held.symbol >> held.type >> held.magic;
      OnTick();
   }
   OnDeinit(0);
}
