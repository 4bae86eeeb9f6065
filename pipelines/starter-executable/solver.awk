# Stands in for your solver: a cup of tea cools from 90 °C. It is in awk, which needs no compiler.
# The data were made with loss 0.04 and room 22.

$1 == "loss" { loss = $2 }
$1 == "room" { room = $2 }
$1 == "times" {
    for (i = 2; i <= NF; i++)
        printf "%.17g\n", room + (90 - room) * exp(-loss * $i)
}
