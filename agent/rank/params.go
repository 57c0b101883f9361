package rank

var (
	pShare   = 0.4
	pHigh    = 0.7
	pHighGap = 0.6
	pMed     = 0.6
	pMedGap  = 0.85
	pLow     = 0.35
	pPeer    = 0.5
	pExplain = 0.7
	pCredit  = 0.5
	pQuant   = 0.67
	pHalf    = 2.5
)
