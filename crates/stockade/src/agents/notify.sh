# Hands a hook's input to Stockade, and prints what the model is to be told.
folder=${0%/*}
test -p "$folder/requests" && cat >"$folder/$$.in" && mkfifo "$folder/$$.out" || exit
exec 3<>"$folder/$$.out"
echo $$ 1<>"$folder/requests"
IFS= read -r answer <&3 && printf %s "$answer"
