"""Where logs give their severity, and OpenTelemetry's number for each."""

FIELDS = ("level", "severity", "log.level", "levelname", "loglevel", "log_level", "lvl", "severity_text")
_NAMES = {
    1: "trace trc finest finer verbose 10",
    5: "debug dbg fine 20 100",
    9: "info inf information informational 30 200",
    10: "notice 250",
    13: "warn warning wrn 40 300",
    17: "error err eror severe 50 400",
    18: "crit critical dpanic 500",
    19: "alert 550",
    21: "fatal ftl panic emerg emergency 60 600",
}
# By name in lower case. The levels in tens are pino's and Bunyan's, and those in hundreds Monolog's.
NUMBERS = {name: number for number, names in _NAMES.items() for name in names.split()}
